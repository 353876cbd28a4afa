"""The examples' controllers and files, and what the database example leaves on its server."""

import yaml

from tests.support import ROOT

EXAMPLES = ROOT / "examples"
WEBSITE, DATABASE = "examples.website.website:controller", "examples.database.database:controller"
TENANTS = "examples.tenants.tenants:tenants,examples.tenants.tenants:apps"
ETCD = "examples.etcd:controller"


def example(path):
    return yaml.safe_load((EXAMPLES / path).read_text())


def held(server, prefix):
    """The roles whose names begin so, each with its limit and its databases."""
    query = """SELECT rolname, rolconnlimit, array(SELECT datname::text FROM pg_database WHERE datdba = pg_roles.oid)
               FROM pg_roles WHERE starts_with(rolname, %s)"""
    return server.query(query, prefix)
