"""Sets up the MongoDB servers of scripts/servers, whose package has no shell."""

import argparse
import sys
import time
from typing import Any

from pymongo import MongoClient
from pymongo.errors import ConnectionFailure

PATIENCE_SECONDS = 90

Client = MongoClient[dict[str, Any]]


def member(port: int) -> Client:
    """Connect to one server on loopback, whatever its state."""
    return MongoClient(
        "127.0.0.1", port, directConnection=True, serverSelectionTimeoutMS=5000
    )


def is_primary(port: int) -> bool:
    """Tell whether this server takes writes now."""
    try:
        with member(port) as client:
            return bool(client.admin.command("hello")["isWritablePrimary"])
    except ConnectionFailure:
        return False


def wait_for_primary(ports: list[int]) -> int:
    """Return the primary's port, once there is one."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for port in filter(is_primary, ports):
            return port
        time.sleep(0.05)
    sys.exit(f"no primary among the ports {ports}")


def initiate(ports: list[int]) -> None:
    """Make these servers the replica set rs0, with quick elections."""
    config = {
        "_id": "rs0",
        "members": [
            {"_id": index, "host": f"127.0.0.1:{port}"}
            for index, port in enumerate(ports)
        ],
        "settings": {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 250},
    }
    with member(ports[0]) as client:
        client.admin.command("replSetInitiate", config)
    wait_for_primary(ports)


def add_user(port: int, password: str) -> None:
    """Add the user hotcount, with no more than the role that the docs ask for."""
    # Loopback may create a first user with no login, but only in the admin database.
    with member(port) as client:
        client.admin.command(
            "createUser", "admin", pwd=password, roles=["userAdminAnyDatabase"]
        )
    admin: Client = MongoClient(
        "127.0.0.1", port, directConnection=True, username="admin", password=password
    )
    with admin:
        admin.hotcount.command(
            "createUser", "hotcount", pwd=password, roles=["readWrite"]
        )


def step_down(port: int) -> None:
    """Make the only member of a replica set a secondary, for up to an hour."""
    with member(port) as client:
        client.admin.command("replSetStepDown", 3600, force=True)


def step_up(port: int) -> None:
    """Let the only member of a replica set elect itself again."""
    with member(port) as client:
        client.admin.command("replSetFreeze", 0)
    wait_for_primary([port])


def main() -> None:
    """Run one action. add-user reads the password from standard input."""
    parser = argparse.ArgumentParser(description=__doc__)
    actions = ["initiate", "primary", "step-down", "step-up", "add-user"]
    parser.add_argument("action", choices=actions)
    parser.add_argument("ports", type=int, nargs="+")
    arguments = parser.parse_args()
    if arguments.action == "initiate":
        initiate(arguments.ports)
    elif arguments.action == "primary":
        print(wait_for_primary(arguments.ports))
    elif arguments.action == "step-down":
        step_down(arguments.ports[0])
    elif arguments.action == "step-up":
        step_up(arguments.ports[0])
    else:
        add_user(wait_for_primary(arguments.ports), input())


if __name__ == "__main__":
    main()
