from kernelwatch_server.jobs.triggers import plan_project
from tests.support.incidents import History
from tests.support.queues import Queue
from tests.support.repositories import POLICY, toy_project
from tests.support.runners import CPU_MODEL, register, work_until_idle
from tests.support.waiting import wait_for

# Times are left out of it, so that a loaded machine asks for no further pairs.
UNTIMED = POLICY + 'thresholds = [{ pattern = "metric=wall_time", threshold = "1000000%" }]\n'
SUITE = """
    import kernel
    from kernelwatch.suite import Workload, case

    @case("work")
    def work():
        return Workload(run=kernel.work)
"""


def tracked(service, tmp_path, policy=UNTIMED):
    """Its first commit's job is queued."""
    project = toy_project(tmp_path / "toy", policy, SUITE)
    jobs = Queue.tracking(service, project, model=CPU_MODEL)
    register(service)
    plan_project(service, jobs.project.id)
    return project, jobs


def push(project, jobs, files):
    sha = project.commit(files)
    jobs.sync()
    plan_project(jobs.service, jobs.project.id)
    return sha


def test_another_output_is_confirmed_by_its_own_job_and_fixed_by_a_revert(service, http, tmp_path):
    project, jobs = tracked(service, tmp_path)
    sha = push(project, jobs, {"kernel.py": "def work():\n    return 41.0\n"})
    work_until_idle(http, tmp_path, explain=0)
    (incident,) = wait_for(lambda: History(service).incidents("confirmed"))
    assert (incident.commit, incident.cause) == (sha, "code")
    assert [change.verdict for change in incident.changes] == ["broken"]
    assert [(job.kind, job.state) for job in jobs.jobs()] == [("run", "done")] * 2
    runs = http.get("/api/v1/projects/toy/runs").json()["items"]
    assert [(run["in_history"], run["broken_count"]) for run in runs] == [(True, 0)] * 2
    push(project, jobs, {"kernel.py": project.git("show", f"{sha}~1:kernel.py") + "\n"})
    work_until_idle(http, tmp_path, explain=0)
    wait_for(lambda: History(service).incidents("fixed"))
    assert [one.id for one in History(service).incidents()] == [incident.id]


def test_a_commit_is_measured_alone_if_the_earlier_one_no_longer_builds(service, http, tmp_path):
    project, jobs = tracked(service, tmp_path, UNTIMED + 'build = "exit 3"')
    jobs.take()
    push(project, jobs, {"kernelwatch.toml": UNTIMED})
    work_until_idle(http, tmp_path)
    job = jobs.jobs()[-1]
    assert (job.state, bool(job.spec.against)) == ("done", True)
    assert "It is measured alone" in jobs.log(job.id)
