import json


def start_stream(connection, key):
    """A streamed gateway call, read as far as its first word."""
    body = {"model": "talker", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), {"Authorization": f"Bearer {key}"})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    assert any(b"first" in line for line in response)
    return response
