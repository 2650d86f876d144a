"""The service and a worker as threads of the test's own process, where a job costs no new interpreter."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from werkzeug.serving import WSGIRequestHandler, make_server

from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_service.app import create_app
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from fitline_trainer.jobs.job_process import run_job
from fitline_trainer.progress import Progress
from tests.support.serving import TOKEN

READ_TOKEN = "a-read-token-for-tests"


class _Quiet(WSGIRequestHandler):
    def log(self, *_) -> None:
        pass


@contextmanager
def threaded_service(store: Store) -> Iterator[str]:
    """Yields its address, on loopback."""
    jobs, stop = Jobs(Store(store.location)), threading.Event()

    def work() -> None:
        while not stop.wait(0.005):
            if claim := claim_next(jobs, seconds=600):
                with TemporaryDirectory() as scratch:
                    run_job(jobs, claim.job, Path(scratch), Progress())

    app = create_app(
        Settings(store=store.location, host="127.0.0.1", token=TOKEN, read_token=READ_TOKEN, access_log=False)
    )
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet)
    threads = [threading.Thread(target=work), threading.Thread(target=server.serve_forever, args=(0.005,))]
    for thread in threads:
        thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        stop.set()
        server.shutdown()
        for thread in threads:
            thread.join()
        service_of(app).stop()
