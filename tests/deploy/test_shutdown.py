import http.client
import time

from tests.deploy.streams import start_stream
from tests.support.client import answers
from tests.support.processes import eventually


def test_a_stopping_server_takes_no_new_request_but_finishes_and_books_an_open_stream(embedded, halfway):
    (web,) = embedded.webs
    embedded.publish(halfway.policy)
    stream = start_stream(http.client.HTTPConnection("127.0.0.1", web.port, timeout=20), embedded.key)

    web.popen.terminate()
    eventually(lambda: not answers(web.port, "/readyz"), what="the server stops taking requests")
    time.sleep(1)
    assert web.running
    halfway.go_on.set()

    rest = stream.read()
    assert b"last" in rest
    assert rest.rstrip().endswith(b"[DONE]")
    assert web.popen.wait(60) == 0
    assert embedded.sql("SELECT cost FROM billing_entry WHERE kind = 'charge'") == [(42_000,)]
