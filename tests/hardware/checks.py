"""Assertions that the tests of devices share."""


def refused(result, *parts):
    code, out, err = result
    message = err.splitlines()[-1]
    assert (code, out) == (1, ""), err
    assert message.startswith("Error: ")
    assert all(part in message for part in parts), message
    return message
