#!/usr/bin/env python
from routingplane.cli import main

if __name__ == "__main__":
    main()
