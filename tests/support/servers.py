"""Fixtures for the service: on SQLite and on Postgres, in this process or on a port."""

from contextlib import contextmanager, nullcontext

import pytest

from tests.support.tools import missing

ADMIN_TOKEN = "admin-token-of-the-tests"


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres, find_binaries

    if find_binaries() is None:
        missing("Postgres")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()


@contextmanager
def opened_service(data, **settings):
    from kernelwatch_server.service import open_service
    from kernelwatch_server.settings import Settings

    service = open_service(Settings(data=data, **{"admin_token": ADMIN_TOKEN, **settings}))
    try:
        yield service
    finally:
        service.database.close()


@pytest.fixture
def service(database_url, tmp_path):
    """With no background threads: `drain` does its tasks."""
    with opened_service(tmp_path / "data", database_url=database_url) as opened:
        yield opened


@contextmanager
def served(service, create=None):
    """An admin's httpx client of the service, on a real port and doing its background work."""
    import httpx

    from kernelwatch_server.app import create_app
    from kernelwatch_server.listening import bind, serving, url_of

    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with (
        bind("127.0.0.1", 0) as listener,
        serving((create or create_app)(service), listener),
        httpx.Client(base_url=url_of(listener), headers=headers, timeout=120) as client,
    ):
        yield client


@pytest.fixture
def http(service):
    with served(service) as client:
        yield client


@pytest.fixture
def idle_http(service, monkeypatch):
    """With no background work, for which SQLite would leave out a probe or a token's use."""
    monkeypatch.setattr("kernelwatch_server.app.working", lambda *_: nullcontext())
    with served(service) as client:
        yield client


def drain(service):
    """Do every task that is due, and fail if one raised."""
    from sqlalchemy import select

    from kernelwatch_server.db.tables.tasks import TaskRow
    from kernelwatch_server.pipeline import HANDLERS
    from kernelwatch_server.tasks.loop import do_one

    while do_one(service, HANDLERS):
        pass
    with service.database.read() as session:
        assert session.scalars(select(TaskRow.error).where(TaskRow.error.is_not(None))).all() == []


def store(service, run):
    """Store a run, given as JSON data, as the API would."""
    from kernelwatch.runs import PostedRun
    from kernelwatch_server.history.ingest import store_run

    with service.database.write() as session:
        return store_run(session, PostedRun.model_validate(run)).row
