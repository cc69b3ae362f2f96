"""A client of the operations API."""

import urllib.parse

from .waiting import wait_until


def get_json(suite, path, **query):
    response = suite.request_admin("GET", f"/api/v1/{path}?{urllib.parse.urlencode(query)}")
    assert response.status == 200, response.text
    return response.json


def post_json(suite, path, **body):
    response = suite.request_admin("POST", f"/api/v1/{path}", body)
    assert response.status == 200, response.text
    return response.json


def list_all_items(suite, path, **query):
    """Returns the items of all pages of a list."""
    page = get_json(suite, path, **query)
    items = page["items"]
    while page["next"]:
        page = get_json(suite, path, **{**query, "cursor": page["next"]})
        items += page["items"]
    return items


def wait_for_items(suite, path, count, **query):
    wait_until(lambda: len(list_all_items(suite, path, **query)) == count, f"{count} items in {path} {query}")
    return list_all_items(suite, path, **query)


def run_task(suite, path, **body):
    """Starts a task, and returns it once it has finished."""
    path = f"tasks/{post_json(suite, path, **body)['id']}"
    wait_until(lambda: get_json(suite, path)["finished"], f"{path} to finish")
    return get_json(suite, path)


def get_subscriber_status(suite, name):
    return next(subscriber for subscriber in get_json(suite, "status")["subscribers"] if subscriber["name"] == name)
