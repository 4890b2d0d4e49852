"""The part that the backends for servers share: the address, and how hard to press it."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Gt

from daemon_eval import Ability, Backend, Context, Request, UserError

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.connection import Connection

# The address is stored and shown, so it has no room for a password or a token.
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(/[^\s@?#]*)?")
_ROUNDS_PER_BATCH = 8  # The server is partly idle while a batch's last requests finish.


@dataclass
class ServerBackend(Backend):
    """A backend whose model runs on a server. The client is imported only once it is needed.

    Attributes:
        base_url: The server's address, which usually ends in `/v1`.
        concurrency: The number of requests at once. Each is for one candidate.
        requests_per_minute: The most requests to start in a minute, from each process.
        retries: The number of further tries after a 429, a 5xx, a time-out or a lost connection.
        timeout: The seconds to wait for a reply, including time in the server's queue.
    """

    base_url: str
    _: KW_ONLY
    concurrency: Annotated[int, Ge(1)] = 32
    requests_per_minute: Annotated[float, Gt(0)] | None = None
    retries: Annotated[int, Ge(0)] = 5
    timeout: Annotated[float, Gt(0)] = 600

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.base_url):
            raise UserError(
                "base_url must be an address such as http://127.0.0.1:8000/v1, with no user, "
                "password or query in it. Put any key in the variable DAEMON_EVAL_API_KEY."
            )

    @cached_property
    def connection(self) -> Connection:
        from daemon_eval_plugins.backends.connection import Connection

        interval = 60 / self.requests_per_minute if self.requests_per_minute else 0
        return Connection(self.base_url, self.concurrency, self.retries, self.timeout, interval)

    @property
    @abstractmethod
    def served_name(self) -> str:
        """The server's name for the model."""

    @property
    def abilities(self) -> set[Ability]:
        """Name each rule that some server has. `check_request` finds out if this one has it."""
        return {
            *("sample", "order", "dry", "top_n_sigma", "xtc", "mirostat"),
            *("repetition_penalty", "presence_penalty", "frequency_penalty"),
        }

    def signature(self, context: Context) -> dict[str, object]:
        """Leave out concurrency and retries, so that a stopped run can resume with others."""
        return super().signature(context) | {"spec": [self.base_url, self.served_name]}

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        return _ROUNDS_PER_BATCH * self.concurrency
