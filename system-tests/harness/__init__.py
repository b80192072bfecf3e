"""What the system tests are written with. conftest.py hands these out as fixtures."""

from .broker import RESTARTS, Broker
from .commands import BUILD, ROOT, example, patiently, wait_until
from .network import Namespace, Veth, connect

__all__ = [
    "BUILD",
    "RESTARTS",
    "ROOT",
    "Broker",
    "Namespace",
    "Veth",
    "connect",
    "example",
    "patiently",
    "wait_until",
]
