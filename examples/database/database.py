"""Gives each Database a role and a database in PostgreSQL, and a Secret to connect with. Deletion drops all three."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple
from urllib.parse import quote

import psycopg
from psycopg import sql
from psycopg_pool import ConnectionPool
from pydantic import BaseModel, Field, SecretStr

from perdure import (
    Column,
    Context,
    Controller,
    Duration,
    Effect,
    Json,
    Limit,
    Made,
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
    keep: bool = False
    """Leave the database in PostgreSQL when this object is deleted."""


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
    postgres_check_interval: Duration = 300
    """How often to see that each role and database is still as it should be."""


class Login(BaseModel):
    connection_limit: int
    password: SecretStr


class Role(NamedTuple):
    oid: int
    comment: str
    connection_limit: int
    can_login: bool


Ctx = Context[Database, Postgres, ConnectionPool]
SERVER = Limit("postgres", at_once=4)  # over all replicas, since each CREATE DATABASE copies a template


@asynccontextmanager
async def connections(settings: Postgres) -> AsyncIterator[ConnectionPool]:
    """It connects only when asked, so the operator also starts while PostgreSQL is away."""
    conceal(password := settings.postgres_password.get_secret_value())
    options = {
        "host": settings.postgres_host,
        "port": settings.postgres_port,
        "user": settings.postgres_user,
        "password": password,
        "dbname": "postgres",
        "connect_timeout": 5,
        "options": "-c statement_timeout=60s",  # a thread cannot be cancelled, so every call needs a limit
        "autocommit": True,
    }
    check = ConnectionPool.check_connection
    pool = ConnectionPool(kwargs=options, min_size=0, max_size=4, timeout=10, check=check, open=True)
    try:
        yield pool
    finally:
        await asyncio.to_thread(pool.close)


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
    with ctx.shared.connection() as server:
        if not _ours(ctx, task, _role(server, task.record)):
            return  # it was never made, or is someone else's
        name = sql.Identifier(task.record)
        if _database_owner(server, task.record) == task.record:
            server.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(name))
        server.execute(sql.SQL("DROP ROLE IF EXISTS {}").format(name))


def intact(ctx: Ctx, task: Effect[str, Login]) -> bool:
    with ctx.shared.connection() as server:
        role, owner = _role(server, task.record), _database_owner(server, task.record)
    return bool(role and role.can_login and role.connection_limit == task.inputs.connection_limit and owner)


@effect(name_of, inputs=login, undo=drop, observe=intact, retain=lambda database: database.spec.keep, limit=SERVER)
def provision(ctx: Ctx, task: Effect[str, Login]) -> Made:
    name = sql.Identifier(task.record)
    with ctx.shared.connection() as server:
        role, owner = _role(server, task.record), _database_owner(server, task.record)
        if (role and not _ours(ctx, task, role)) or owner not in (None, task.record):
            raise Refused(f"PostgreSQL has a role or a database {task.record} that is not ours", reason="NameTaken")
        # Only a salted hash is sent, since the server may log statements.
        password = task.inputs.password.get_secret_value().encode()
        hashed = server.pgconn.encrypt_password(password, task.record.encode(), b"scram-sha-256").decode()
        with server.transaction():  # so that no role of ours lacks the mark
            if role is None:
                server.execute(sql.SQL("CREATE ROLE {}").format(name))
            server.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(name, _mark(ctx)))
            alter = sql.SQL("ALTER ROLE {} LOGIN PASSWORD {} CONNECTION LIMIT {}")
            server.execute(alter.format(name, hashed, task.inputs.connection_limit))
        if owner is None:
            server.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(name))
        server.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(name))
        (oid,) = server.execute("SELECT oid FROM pg_roles WHERE rolname = %s", [task.record]).fetchall()[0]
    return Made(external_id=str(oid), status={"database": task.record})


def _password(secret: Json | None) -> str:
    try:
        password = base64.b64decode(dig(secret, "data", "password") or "").decode()
        if password.isprintable():
            return password
    except UnicodeDecodeError:
        pass
    raise Refused("the Secret's password must be printable text, with no line break at its end", reason="BadPassword")


def _mark(ctx: Ctx) -> str:
    return f"Database {ctx.key}, uid {ctx.raw['metadata']['uid']}"


def _ours(ctx: Ctx, task: Effect[str], role: Role | None) -> bool:
    """By its mark or, after a restore or an adoption, by its id. An id alone will not do: editors can give any."""
    if role and str(role.oid) == task.external_id:
        return role.comment.startswith(f"Database {ctx.key},")
    return bool(role and role.comment == _mark(ctx))


def _role(server: psycopg.Connection, name: str) -> Role | None:
    fields = "oid, coalesce(shobj_description(oid, 'pg_authid'), ''), rolconnlimit, rolcanlogin"
    row = server.execute(f"SELECT {fields} FROM pg_roles WHERE rolname = %s", [name]).fetchone()
    return Role(*row) if row else None


def _database_owner(server: psycopg.Connection, name: str) -> str | None:
    query = "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = %s"
    return row[0] if (row := server.execute(query, [name]).fetchone()) else None


controller = Controller(
    "database",
    Database,
    Workflow("Database", ensure=[credentials, provision]),
    settings=Postgres,
    lifespan=connections,
    check_every=lambda settings: settings.postgres_check_interval,
)
