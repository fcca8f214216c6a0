import httpx
import pytest
from sqlalchemy import select

from kernelwatch_server.access import Role, caller_of_token, replace_token
from kernelwatch_server.db.tables.tokens import TokenRow
from kernelwatch_server.errors import Unauthenticated
from tests.support.runs import run_json
from tests.support.servers import opened_service
from tests.support.waiting import wait_for


def mint(http, role, project="toy", **fields):
    asked = {"name": role, "role": role, "project": project, **fields}
    token = http.post("/api/v1/tokens", json=asked).json()
    return token["id"], {"Authorization": f"Bearer {token['token']}"}


def test_each_role_may_do_its_own_and_no_more(http):
    calls = [
        ("GET", "/projects/toy/runs", lambda: None),
        ("POST", "/runs", run_json),
        ("PUT", "/projects/toy/policy", dict),
        ("POST", "/tokens", lambda: {"name": "x", "role": "read", "project": "toy"}),
    ]
    for allowed, role in enumerate(Role, start=1):
        _, headers = mint(http, role)
        answers = [
            http.request(method, f"/api/v1{path}", json=body(), headers=headers)
            for method, path, body in calls
        ]
        assert all(answer.is_success for answer in answers[:allowed])
        assert all(answer.status_code == 403 for answer in answers[allowed:])


def test_a_token_is_confined_to_its_project(http):
    run = run_json(project="other")
    http.post("/api/v1/runs", json=run)
    foreign, _ = mint(http, "read", "other")
    own, headers = mint(http, "admin")
    http.headers.update(headers)
    assert http.post("/api/v1/runs", json=run_json(project="other")).status_code == 403
    assert http.get(f"/api/v1/runs/{run['id']}").status_code == 403
    assert http.post("/api/v1/tokens", json={"name": "x", "role": "read"}).status_code == 403
    assert http.delete(f"/api/v1/tokens/{foreign}").status_code == 404
    assert [one["name"] for one in http.get("/api/v1/projects").json()["items"]] == ["toy"]
    assert [one["id"] for one in http.get("/api/v1/tokens").json()["items"]] == [own]


def test_a_token_ends_when_it_is_revoked_or_expires(http):
    token_id, revoked = mint(http, "read")
    assert http.get("/api/v1/projects", headers=revoked).status_code == 200
    assert http.delete(f"/api/v1/tokens/{token_id}").json()["revoked_at"] is not None
    assert http.get("/api/v1/projects", headers=revoked).status_code == 401
    _, brief = mint(http, "read", expires_in="0.1s")
    wait_for(lambda: "expired" in http.get("/api/v1/projects", headers=brief).text)


def test_a_token_shows_that_it_was_used(idle_http):
    token_id, headers = mint(idle_http, "read")
    assert [one["used_at"] for one in idle_http.get("/api/v1/tokens").json()["items"]] == [None]
    assert idle_http.get("/api/v1/projects", headers=headers).status_code == 200
    assert idle_http.delete(f"/api/v1/tokens/{token_id}").json()["used_at"] is not None


def test_a_use_while_sqlite_is_being_written_is_let_in_and_the_next_is_noted(tmp_path):
    with opened_service(tmp_path) as service:
        token = replace_token(service, "local", Role.RUNNER)
        with service.database.write() as session:
            session.connection()
            assert caller_of_token(service, token).role is Role.RUNNER
            assert session.scalars(select(TokenRow.used_at)).one() is None
        caller_of_token(service, token)
        with service.database.read() as session:
            assert session.scalars(select(TokenRow.used_at)).one() is not None


def test_only_a_hash_is_stored_and_replacing_revokes(service):
    first, second = (replace_token(service, "local", Role.RUNNER) for _ in range(2))
    with service.database.read() as session:
        assert second not in str(session.execute(select(TokenRow.__table__)).all())
    assert caller_of_token(service, second).role is Role.RUNNER
    with pytest.raises(Unauthenticated):
        caller_of_token(service, first)


def test_reads_are_open_only_on_loopback_or_by_the_setting(service, http):
    def status(**headers):
        return httpx.get(f"{http.base_url}/api/v1/projects", headers=headers).status_code

    assert status() == 200
    assert status(Host="rebound.invalid") == 401
    assert status(Host="rebound.invalid@localhost") == 401
    assert status(**{"X-Forwarded-For": "127.0.0.1"}) == 401
    service.settings.public_reads = True
    assert status(Host="rebound.invalid") == 200
    assert httpx.post(f"{http.base_url}/api/v1/runs", json=run_json()).status_code == 401
