"""Gives each Database a role and a database in PostgreSQL, and a Secret to connect with. Deletion drops all three."""

import base64
import hashlib
import secrets
from urllib.parse import quote

import psycopg
from psycopg import sql
from pydantic import BaseModel, Field, SecretStr

from perdure import (
    Column,
    Context,
    Controller,
    Effect,
    Json,
    Model,
    Refused,
    Resource,
    Settings,
    Status,
    Waiting,
    Workflow,
    children,
    conceal,
    dig,
    effect,
)
from perdure.apis.builtin import SECRET


class DatabaseSpec(Model):
    connection_limit: int = Field(default=20, ge=0, le=10_000)
    """How many connections its role may have at once."""


class DatabaseStatus(Status):
    database: str | None = None
    """The name of the database, and of its role, in PostgreSQL."""


class Database(Resource, group="examples.perdure.io", columns=[Column("Database", ".status.database")]):
    """A PostgreSQL database. The Secret of the same name has its `url` and `password`."""

    spec: DatabaseSpec = Field(default_factory=DatabaseSpec)
    status: DatabaseStatus


class Postgres(Settings):
    postgres_host: str
    """The server's host name or address."""
    postgres_port: int = 5432
    """The server's port."""
    postgres_user: str = "postgres"
    """A superuser."""
    postgres_password: SecretStr
    """That user's password. Prefer the variable: other users can see flags."""


class Login(BaseModel):
    connection_limit: int
    password: SecretStr


Ctx = Context[Database, Postgres]


def name_of(database: Database) -> str:
    """PostgreSQL cuts names off at 63 bytes. A namespace has no dot, so no two objects get the same name."""
    name = f"{database.metadata.namespace}.{database.metadata.name}"
    return name if len(name) <= 63 else f"{name[:46]}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


@children(SECRET)
async def credentials(ctx: Ctx) -> Json:
    """It comes first, so that no crash can leave a role with a password that nobody knows."""
    password = _password(await ctx.get(SECRET, ctx.key.name)) or secrets.token_urlsafe(24)
    name, host, port = name_of(ctx.obj), ctx.settings.postgres_host, ctx.settings.postgres_port
    url = f"postgresql://{name}:{quote(password, safe='')}@{f'[{host}]' if ':' in host else host}:{port}/{name}"
    return {"stringData": {"url": url, "password": password}}


async def login(ctx: Ctx) -> Login:
    if not (password := _password(await ctx.get(SECRET, ctx.key.name))):
        raise Waiting("the Secret has no password yet")
    return Login(connection_limit=ctx.obj.spec.connection_limit, password=SecretStr(password))


def drop(ctx: Ctx, task: Effect[str]) -> None:
    with _connect(ctx.settings) as server:
        if _role_comment(server, task.record) != _mark(ctx):
            return  # it was never made, or is someone else's
        name = sql.Identifier(task.record)
        if _database_owner(server, task.record) == task.record:
            server.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(name))
        server.execute(sql.SQL("DROP ROLE IF EXISTS {}").format(name))


@effect(name_of, inputs=login, undo=drop)
def provision(ctx: Ctx, task: Effect[str, Login]) -> Json:
    name = sql.Identifier(task.record)
    with _connect(ctx.settings) as server:
        comment, owner = _role_comment(server, task.record), _database_owner(server, task.record)
        if comment not in (None, _mark(ctx)) or owner not in (None, task.record):
            raise Refused(f"PostgreSQL has a role or a database {task.record} that is not ours", reason="NameTaken")
        # Only a salted hash is sent, since the server may log statements.
        password = task.inputs.password.get_secret_value().encode()
        hashed = server.pgconn.encrypt_password(password, task.record.encode(), b"scram-sha-256").decode()
        with server.transaction():  # so that no role of ours lacks the mark
            if comment is None:
                server.execute(sql.SQL("CREATE ROLE {} LOGIN").format(name))
                server.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(name, _mark(ctx)))
            alter = sql.SQL("ALTER ROLE {} PASSWORD {} CONNECTION LIMIT {}")
            server.execute(alter.format(name, hashed, task.inputs.connection_limit))
        if owner is None:
            server.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(name))
        server.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(name))
    return {"database": task.record}


def _password(secret: Json | None) -> str:
    try:
        password = base64.b64decode(dig(secret, "data", "password") or "").decode()
        if password.isprintable():
            return password
    except UnicodeDecodeError:
        pass
    raise Refused("the Secret's password must be printable text, with no line break at its end", reason="BadPassword")


def _connect(settings: Postgres) -> psycopg.Connection:
    conceal(password := settings.postgres_password.get_secret_value())
    return psycopg.connect(
        host=settings.postgres_host,
        port=settings.postgres_port,
        user=settings.postgres_user,
        password=password,
        dbname="postgres",
        connect_timeout=5,
        options="-c statement_timeout=60s",  # a thread cannot be cancelled, so every call needs a limit
        autocommit=True,
    )


def _mark(ctx: Ctx) -> str:
    return f"Database {ctx.key}, uid {ctx.raw['metadata']['uid']}"


def _role_comment(server: psycopg.Connection, name: str) -> str | None:
    """None if there is no such role."""
    query = "SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = %s"
    return row[0] if (row := server.execute(query, [name]).fetchone()) else None


def _database_owner(server: psycopg.Connection, name: str) -> str | None:
    query = "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = %s"
    return row[0] if (row := server.execute(query, [name]).fetchone()) else None


controller = Controller("database", Database, Workflow("Database", ensure=[credentials, provision]), settings=Postgres)
