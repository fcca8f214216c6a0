import json

from kernelwatch.jobs import InvestigateSpec, SideRef
from kernelwatch.selection import Selection
from kernelwatch_server.db.tables.jobs import JobRow
from tests.support.queues import duel_spec, run_spec
from tests.support.repositories import POLICY, kernel_source
from tests.support.runners import work_until_idle

WORK = Selection(filters=["work"])
PRINTS_IN_PIECES = """
    import os, time
    from kernelwatch.suite import Workload, case

    os.write(1, "a line of 3 µs".encode()[:-2])
    time.sleep(0.2)

    @case("work")
    def work():
        os.write(1, "µs\\nno line end".encode()[1:])
        return Workload(run=lambda: time.sleep(0.002))
"""


def endings(job):
    return [attempt.ending for attempt in job.attempts]


def test_a_run_job_stores_a_history_run_of_the_jobs_project(jobs, project, http, tmp_path):
    sha = project.commit({"kernelwatch.toml": 'project = "other"\nsuites = ["suite.py"]'})
    job_id = jobs.add(run_spec(sha))
    work_until_idle(http, tmp_path)
    job = jobs.job(job_id)
    assert job.state == "done", job.error
    (run,) = http.get("/api/v1/projects/toy/runs").json()["items"]
    assert run["id"] == str(job.answer.run_id)
    assert (run["commit"]["sha"], run["commit"]["branch"]) == (sha, "main")
    assert (run["device"]["model"], run["result_count"]) == (job.device_model, 2)
    assert "[1/2] work" in jobs.log(job_id)


def test_a_jobs_log_keeps_each_printed_line_whole(jobs, project, http, tmp_path):
    policy = POLICY + 'build = "printf built"'
    sha = project.commit({"kernelwatch.toml": policy, "suite.py": PRINTS_IN_PIECES})
    job_id = jobs.add(run_spec(sha))
    work_until_idle(http, tmp_path)
    assert {"built", "a line of 3 µs", "no line end"} <= set(jobs.log(job_id).splitlines())


def test_a_pull_request_is_fetched_by_its_ref_and_writes_no_shared_cache(
    jobs, project, http, tmp_path
):
    base = project.git("rev-parse", "HEAD")
    head = project.commit({"kernel.py": kernel_source(0.016)})
    project.git("update-ref", "refs/pull/7/head", head)
    project.git("reset", "--hard", base)
    job_id = jobs.add(duel_spec(head, base, pull_request=7, selection=WORK))
    work_until_idle(http, tmp_path)
    job = jobs.job(job_id)
    assert job.answer.investigation.comparison.outcome == "failed", job.error
    for shelf in ("checkouts", "compiled", "private"):
        assert list((tmp_path / "runner-cache" / shelf).glob("*")) == []


def test_an_investigation_names_the_first_bad_commit(jobs, project, http, tmp_path):
    base = SideRef(sha=project.git("rev-parse", "HEAD"), stack="default")
    bad = project.commit({"kernel.py": kernel_source(0.016)})
    head = SideRef(sha=project.commit({"notes": "later"}), stack="default")
    job_id = jobs.add(InvestigateSpec(base=base, head=head, selection=WORK))
    work_until_idle(http, tmp_path)
    assert jobs.job(job_id).answer.investigation.first_bad == bad


def test_a_build_that_fails_spends_three_tries_and_shows_why(jobs, project, http, tmp_path):
    sha = project.commit({"kernelwatch.toml": POLICY + 'build = "echo no compiler; exit 3"'})
    job_id = jobs.add(run_spec(sha))
    work_until_idle(http, tmp_path)
    job = jobs.job(job_id)
    assert (job.state, endings(job)) == ("failed", ["failed"] * 3)
    assert "no compiler" in job.error
    assert jobs.log(job_id).count("no compiler") == 3


def test_a_commit_that_is_gone_fails_its_job(jobs, http, tmp_path):
    job_id = jobs.add(run_spec("1" * 40))
    work_until_idle(http, tmp_path)
    assert "has no commit 1111" in jobs.job(job_id).error


def test_an_interpreter_that_is_not_allowed_is_declined(jobs, project, http, tmp_path):
    policy = POLICY + '[stacks.default]\npython = "/opt/other/bin/python"'
    job_id = jobs.add(run_spec(project.commit({"kernelwatch.toml": policy})))
    work_until_idle(http, tmp_path, allowed_interpreters=[])
    job = jobs.job(job_id)
    assert (job.state, job.tries, endings(job)) == ("failed", 0, ["declined"])
    assert "does not allow" in job.error


def test_a_job_from_a_newer_server_is_declined(jobs, service, http, tmp_path):
    job_id = jobs.add(run_spec())
    with service.database.write() as session:
        row = session.get(JobRow, job_id)
        row.spec_data = {**row.spec_data, "new_field": 1}
    work_until_idle(http, tmp_path)
    (job,) = http.get("/api/v1/jobs").json()["items"]
    assert (job["state"], job["tries"]) == ("failed", 0)
    assert "upgrade it" in job["error"], json.dumps(job)
