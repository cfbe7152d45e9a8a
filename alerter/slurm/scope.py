"""Whose jobs a watch is about."""

from typing import ClassVar

from alerter.settings import Settings


class Scope(Settings, frozen=True, kw_only=True):
    """Jobs of these users, in these accounts. `me` is the user who runs the daemon."""

    ALIASES: ClassVar = {"accounts": "account"}

    users: list[str] = []
    account: list[str] = []

    def __post_init__(self) -> None:
        if not self.users and not self.account:
            raise ValueError("name `me`, some users, or an `account`")

    def __str__(self) -> str:
        users = ",".join(self.users) or "anyone"
        return f"{users} in {','.join(self.account)}" if self.account else users

    def includes(self, user: str, account: str, me: str) -> bool:
        users = self.user_names(me)
        return (not users or user in users) and (not self.account or account in self.account)

    def user_names(self, me: str) -> list[str]:
        return [me if user.lower() in ("me", "true", "yes") else user for user in self.users]
