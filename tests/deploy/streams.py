import json


def start_stream(connection, key, project="default"):
    """A streamed gateway call, read as far as its first word."""
    body = {"model": "talker", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
    headers = {"Authorization": f"Bearer {key}", "X-Routing-Project": project}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    assert any(b"first" in line for line in response)
    return response
