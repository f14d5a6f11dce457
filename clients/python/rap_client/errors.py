"""How a call fails, in this process or on a server."""

import enum
import sys
from typing import Any


class StatusCode(enum.Enum):
    """gRPC's status codes, for programs without grpcio. Each equals its namesake in `grpc.StatusCode`."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, enum.Enum) and type(other).__name__ == "StatusCode" and other.name == self.name
        )

    def __hash__(self) -> int:
        return hash(self.name)


class RapError(Exception):
    """A call that failed."""

    def __init__(self, code: enum.Enum, message: str) -> None:
        super().__init__(code, message)

    @property
    def code(self) -> Any:
        """A `grpc.StatusCode` in a program that has imported grpc, and else a `StatusCode`."""
        return getattr(sys.modules.get("grpc"), "StatusCode", StatusCode)[self.args[0].name]

    def __str__(self) -> str:
        return f"{self.args[0].name}: {self.args[1]}"


def error_of(code: int, message: bytes, hint: bytes | None) -> RapError:
    """The error of librap that has these parts, worded as a server words it."""
    return RapError(
        StatusCode(code), (message + b"\nhint: " + hint if hint else message).decode(errors="replace")
    )


class RapWarning(UserWarning):
    """What the `rap` program would print as a warning."""
