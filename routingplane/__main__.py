from routingplane.cli import main

main()
