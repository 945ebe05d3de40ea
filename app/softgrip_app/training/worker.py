"""Celery on Redis. A message is only a unit's key, so one that is lost or doubled does no harm."""

import contextlib
import logging
import os
import threading
import time

import redis
from celery import Celery
from kombu.exceptions import KombuError
from prometheus_client import Gauge

from softgrip.errors import InputError, UnavailableError
from softgrip.link.redis_streams import tls_options
from softgrip.loops import WarnOnce
from softgrip_tuner.jobs.ledger import Key
from softgrip_tuner.jobs.runner import TIME_LIMIT_S, Runner

log = logging.getLogger(__name__)

TASK, QUEUE = "softgrip.perform", "softgrip-jobs"
_DEAF_S = 60.0
_QUEUED = Gauge("softgrip_jobs_queued_units", "Units in the broker's queue.")


def celery_app(broker_url: str, ca_pem: str = "") -> Celery:
    if not broker_url.startswith(("redis://", "rediss://")):
        raise InputError("the broker's URL looks like redis://HOST:PORT")
    app = Celery("softgrip", broker=broker_url)
    # Longer than any unit may run, or Redis would hand it out again. Celery reads it in three places.
    visibility = {"visibility_timeout": TIME_LIMIT_S + 3600}
    app.conf.update(
        **visibility,
        broker_transport_options=visibility | {"socket_timeout": 10, "socket_connect_timeout": 3},
        result_backend_transport_options=visibility,
        broker_use_ssl=tls_options(broker_url, ca_pem) or None,  # by itself, kombu verifies nothing
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_default_queue=QUEUE,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        task_publish_retry=False,  # the sweep sends it again
        worker_prefetch_multiplier=1,  # so that a study's trials spread over all the workers
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return app


def announce(app: Celery, key: Key) -> None:
    try:
        app.send_task(TASK, list(key))
    except (KombuError, redis.RedisError, OSError) as error:
        log.warning("job %s will be announced when the broker can be used: %s", key.job_id, error)


def work(broker_url: str, ca_pem: str, runner: Runner) -> None:
    """One unit at a time, in this process: nothing forks, which gRPC, torch and CUDA would not survive."""
    app, busy = celery_app(broker_url, ca_pem), threading.Event()
    last_task_s = time.monotonic()

    def perform(job_id: str, number: int) -> None:
        nonlocal last_task_s
        busy.set()
        try:
            for key in runner.perform(Key(str(job_id), int(number))):
                announce(app, key)
        except UnavailableError as error:  # the sweep brings it back
            log.warning("job %s: %s", job_id, error)
        finally:
            last_task_s = time.monotonic()
            busy.clear()

    def sweep() -> None:
        """Announce what a dead worker or a restarted Redis has left behind."""
        broker = redis.Redis.from_url(broker_url, socket_timeout=10, **tls_options(broker_url, ca_pem))
        outage, empty_s = (
            WarnOnce(log, "lost jobs cannot be swept up: %s", redis.RedisError),
            time.monotonic(),
        )
        while True:
            time.sleep(min(5, runner.ledger.lease_s / 4))
            with outage.tolerated():
                _QUEUED.set(queued := broker.llen(QUEUE))
            if outage.ongoing:
                empty_s = time.monotonic()
                continue
            if not queued:  # otherwise they may only be waiting their turn
                empty_s = time.monotonic()
                with contextlib.suppress(UnavailableError):
                    for key in runner.ledger.unattended():
                        announce(app, key)
            elif not busy.is_set() and time.monotonic() > max(empty_s, last_task_s) + _DEAF_S:
                # Celery can stay alive but stop consuming after a reconnection.
                log.critical("work is queued but none arrives; exiting, to be restarted")
                os._exit(1)

    app.task(name=TASK)(perform)
    threading.Thread(target=sweep, name="softgrip-sweep", daemon=True).start()
    app.Worker(
        pool="solo", quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True
    ).start()
