from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event

from tests.support.postgres import Postgres
from tests.support.runs import result_json, run_json
from tests.support.servers import opened_service, served


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_metrics_count_what_happened(http):
    stored = ("kernelwatch_requests_total", "201", "POST", "post_run")
    before = metrics(http)
    http.post("/api/v1/runs", json=run_json())
    http.get("/no/such/page")
    after = metrics(http)
    assert after[stored] - before.get(stored, 0) == 1
    assert after["kernelwatch_results_stored_total",] > before["kernelwatch_results_stored_total",]
    assert after["kernelwatch_database_up",] == 1
    assert "/no/such/page" not in str(after)
    assert http.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_a_database_that_is_down_is_a_503_until_it_is_back(postgres, tmp_path):
    run = run_json()
    with (
        Postgres() as own,
        opened_service(tmp_path, database_url=own.new_database()) as service,
        served(service) as http,
    ):
        assert http.get("/readyz").status_code == 200
        own.kill()
        refused = http.post("/api/v1/runs", json=run)
        assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
        assert http.get("/readyz").status_code == 503
        assert http.get("/healthz").status_code == 200
        assert metrics(http)["kernelwatch_database_up",] == 0
        own.start()
        assert http.post("/api/v1/runs", json=run).status_code == 201


def test_a_full_disk_is_said_and_reads_go_on(tmp_path):
    def limit(connection, record):
        connection.execute("PRAGMA max_page_count=1")

    with opened_service(tmp_path) as service, served(service) as http:
        event.listen(service.database.engine, "connect", limit)
        service.database.engine.dispose()
        run = run_json(results=[result_json(f"case {number}") for number in range(2000)])
        for answer in (http.post("/api/v1/runs", json=run), http.get("/readyz")):
            assert (answer.status_code, "disk is full" in answer.text) == (503, True)
        assert metrics(http)["kernelwatch_database_up",] == 0
        assert http.get("/api/v1/projects").status_code == 200


def test_a_database_that_takes_no_writes_is_not_ready_and_a_new_token_still_reads(
    idle_http, service
):
    http = idle_http

    def forbid(connection):
        sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("PRAGMA query_only=1" if sqlite else "SET TRANSACTION READ ONLY")

    token = http.post("/api/v1/tokens", json={"name": "new", "role": "read"}).json()["token"]
    event.listen(service.database.engine, "begin", forbid)
    assert http.get("/readyz").status_code == 503
    assert metrics(http)["kernelwatch_database_up",] == 0
    assert http.get("/api/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_a_long_write_on_sqlite_holds_up_neither_the_probe_nor_a_read(tmp_path):
    with opened_service(tmp_path) as service, served(service) as http:
        token = http.post("/api/v1/tokens", json={"name": "new", "role": "read"}).json()["token"]
        with service.database.write() as session:
            session.connection()
            for path in ("/readyz", "/api/v1/jobs"):
                answer = http.get(path, headers={"Authorization": f"Bearer {token}"}, timeout=30)
                assert answer.status_code == 200
