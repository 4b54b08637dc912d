"""Django's command would change a password with no decision row, and leave the login's other passwords working."""

from getpass import getpass
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from veritally.core.errors import VeritallyError
from veritally.membership import members


class Command(BaseCommand):
    help = "Give a user a new password, as `veritally user password` does."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")

    def handle(self, *args: Any, email: str, **options: Any) -> str:
        try:
            user, password = members.get_user(email), getpass("Password: ")
            if password != getpass("Password (again): "):
                raise CommandError("The two passwords differ.")
            members.set_password(user, password)
        except VeritallyError as error:
            raise CommandError(error.message) from None
        return "The password is changed."
