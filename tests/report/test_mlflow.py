"""report_to: mlflow, against a real `mlflow server` and against servers that do not work."""

import base64
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.checkout import wait_until
from support.faults import METRICS_ROW, fault, running, train_and_stop
from support.outcomes import assert_identical_runs, log_of
from support.runs import run, train
from support.tiny import tiny_job

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True


@contextlib.contextmanager
def mlflow_server(folder):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/runs.db"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | QUIET, process_group=0) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            wait_until(lambda: server.poll() is not None or answers(url), 300)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def relay(target, requests):
    """Passes requests on, and loses the answers to the first new run and the first metrics."""
    to_lose = {b'"start_time"', b'"metrics"'}

    class Handler(QuietHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self.headers)
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(target + self.path, body or None, headers)
            try:
                answer = urllib.request.urlopen(request)
            except urllib.error.HTTPError as error:
                answer = error
            if lost := {word for word in to_lose if word in body}:
                to_lose.difference_update(lost)
                return
            self.answer(answer.status, answer.read())

        do_POST = do_GET

    return serving(Handler)


class Experiment:
    """As MLflow's own client shows it."""

    def __init__(self, url, name):
        from mlflow import MlflowClient  # Slow to import.

        self.client, self.name = MlflowClient(url), name
        self.variables = {"MLFLOW_TRACKING_URI": url, "MLFLOW_EXPERIMENT_NAME": name}

    def runs(self):
        found = self.client.get_experiment_by_name(self.name)
        return self.client.search_runs([found.experiment_id]) if found else []

    def history(self, key):
        values = [self.client.get_metric_history(run.info.run_id, key) for run in self.runs()]
        return sorted((metric.step, metric.value) for each in values for metric in each)

    def assert_shows(self, output):
        [shown] = self.runs()
        for key in ("loss", "eval_loss", "learning_rate", "tokens_seen"):
            assert self.history(key) == [(row["step"], row[key]) for row in output.rows(key)], key
        assert shown.info.status == "FINISHED"
        assert shown.data.metrics["final_eval_loss"] == output.summary()["eval_loss"]
        return shown


def check_a_kill_and_a_resume(url, job, folder):
    experiment = Experiment(url, "A kill & a résumé")
    env = experiment.variables | {"MLFLOW_TAGS": '{"team": "search"}'}
    job = job | {"run_name": "first try", "token": "hf_secret", "max_steps": 400}
    job |= {"save_steps": 20, "eval_steps": 50}
    hold = fault("hang", METRICS_ROW, at=35)
    with running(job, folder, env=env | hold) as first:
        assert first.wait_for(lambda: len(experiment.history("loss")) > 30)
        first.process.kill()
    assert first.output.checkpoints() == [20]
    assert experiment.runs()[0].info.status == "RUNNING"

    train_and_stop(job | {"report_to": "none"}, folder, rows=60)
    output = train(job | {"save_steps": 100}, folder, ranks=2, env=env)
    [shown] = experiment.runs()
    assert [step for step, _ in experiment.history("loss")] == list(range(1, 401))
    experiment.assert_shows(output)
    assert shown.info.run_name == "first try" and shown.info.run_id in log_of(output)
    assert shown.data.params["learning_rate"] == "0.001"
    assert shown.data.params["save_steps"] == "20"
    assert shown.data.tags.items() >= {"resumed.save_steps": "100", "team": "search"}.items()
    assert "hf_secret" not in str(shown)


def check_statuses_and_a_new_run(url, job, folder):
    experiment = Experiment(url, "statuses")
    stop = fault("signal", METRICS_ROW, 3, signal.SIGUSR1)
    train(job, folder, env=experiment.variables | stop, expect=75)
    assert [run.info.status for run in experiment.runs()] == ["KILLED"]
    other = job | {"learning_rate": 1e30, "overwrite_output_dir": True}
    train(other, folder, env=experiment.variables, expect=1)
    assert sorted(run.info.status for run in experiment.runs()) == ["FAILED", "KILLED"]


def check_starting_again_and_going_back(url, job, folder):
    experiment = Experiment(url, "again")
    env = experiment.variables | {"MLFLOW_TAGS": '{"no@tag": "x"}'}
    with running(job, folder, env=env | fault("hang", METRICS_ROW, at=4)) as first:
        assert first.wait_for(lambda: len(experiment.history("loss")) == 3)
        first.process.kill()
    output = train(job, folder, env=env)
    ended = experiment.assert_shows(output).info.end_time
    assert "MLflow refuses the run's tags" in log_of(output)
    train(job, folder, env=env)
    assert experiment.runs()[0].info.end_time == ended
    train(
        job | {"resume_from_checkpoint": folder / "checkpoint-12", "max_steps": 20}, folder, env=env
    )
    assert len(experiment.runs()) == 2


def check_lost_answers(url, folder):
    experiment, requests = Experiment(url, "lost"), []
    job = tiny_job("cross_encoder", folder) | {"report_to": "mlflow", "group_column": "a"}
    with relay(url, requests) as address:
        env = experiment.variables | {"MLFLOW_TRACKING_URI": address, "MLFLOW_TRACKING_TOKEN": "t"}
        pause = fault("slow", METRICS_ROW, value=200_000)
        output = train(job, folder / "lost", env=env | pause)
        assert requests[-1]["Authorization"] == "Bearer t"
        # A finished job sends whatever is missing, which may be nothing.
        env |= {"MLFLOW_TRACKING_USERNAME": "me", "MLFLOW_TRACKING_PASSWORD": "p"}
        train(job, folder / "lost", env=env)
        assert requests[-1]["Authorization"] == "Basic " + base64.b64encode(b"me:p").decode()
    shown = experiment.assert_shows(output)
    assert "eval_ndcg_10" in shown.data.metrics and shown.info.run_name == "lost"


def check_a_late_upload_into_a_given_run(url, job, folder):
    experiment = Experiment(url, "late")
    given = experiment.client.create_run(experiment.client.create_experiment("late")).info.run_id
    job = job | {"max_steps": 300, "eval_steps": 100}  # More than one batch of metrics.
    output = train(job | {"report_to": "none"}, folder)
    train(job, folder, env={"MLFLOW_TRACKING_URI": url, "MLFLOW_RUN_ID": given})
    experiment.assert_shows(output)


@pytest.fixture
def job(tmp_path):
    return tiny_job("causal_lm", tmp_path) | {"report_to": ["mlflow", "tensorboard"]}


def test_a_real_server_shows_each_step_once(job, tmp_path, monkeypatch):
    """One test, as the server takes long to start."""
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    with mlflow_server(tmp_path) as url:
        check_a_kill_and_a_resume(url, job, tmp_path / "killed")
        check_statuses_and_a_new_run(url, job, tmp_path / "statuses")
        check_a_late_upload_into_a_given_run(url, job, tmp_path / "late")
        check_starting_again_and_going_back(url, job, tmp_path / "again")
        check_lost_answers(url, tmp_path)


def test_a_silent_or_dead_server_costs_only_warnings(job, tmp_path):
    expected = train(job | {"report_to": "none"}, tmp_path / "none")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"silent": silent.getsockname()[1], "dead": free_port()}
        for name, port in ports.items():
            env = {"MLFLOW_TRACKING_URI": f"http://me:secret@127.0.0.1:{port}"}
            # Far longer than the run may take, so that waiting for an answer fails the test.
            env["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "3600"
            output = train(job | {"ddp_timeout": 4}, tmp_path / name, env=env)
            assert_identical_runs(output, expected)
            assert "MLflow lacks some of the run" in log_of(output)
            assert "secret" not in log_of(output)
            assert list(output.folder.glob("runs/events.*"))


def test_an_answer_that_is_nested_without_end_costs_only_warnings(job, tmp_path):
    class Handler(QuietHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200, b'{"runs":' + b"[" * 300_000 + b"]" * 300_000 + b"}")

    with serving(Handler) as url:
        assert "MLflow lacks" in log_of(
            train(job, tmp_path / "out", env={"MLFLOW_TRACKING_URI": url})
        )


@pytest.mark.parametrize("uri", ["", "sqlite:///runs.db"])
def test_without_a_server_the_job_says_so_and_trains(uri, job, tmp_path):
    keys = job | {"output_dir": tmp_path / "out", "cache_dir": tmp_path, "max_steps": 1}
    log = run(keys, env={"MLFLOW_TRACKING_URI": uri}).stderr
    assert "nothing is sent to mlflow; set MLFLOW_TRACKING_URI" in log
