"""`retainer worker`: connects the parts, runs the Faust app, and stops within a deadline."""

import asyncio
import gc
import os
import signal
import threading
from contextlib import AsyncExitStack, suppress

import structlog

from retainer.alerts.alerter import Alerter
from retainer.kafka.cluster import Cluster
from retainer.kafka.producer import Producer
from retainer.schemas.errors import UnavailableError
from retainer.scoring.scorer import Scorer
from retainer.serving.client import ServingClient
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.ledger import RedisLedger
from retainer.store.state import refuse_eviction
from retainer.store.storms import RedisStormLog
from retainer.store.workers import withdraw_report
from retainer.stream.batch import BatchRunner
from retainer.stream.faust_app import build_app
from retainer.stream.metrics import Metrics
from retainer.stream.probes import Health, start_probes
from retainer.stream.publisher import Publisher
from retainer.stream.recovery import check_marker
from retainer.stream.warm_up import load_kernels
from retainer.stream.worker import Worker, retry_until_available

log = structlog.get_logger()


async def run_worker(settings: Settings) -> None:
    """Until SIGINT or SIGTERM. Raises what the worker cannot wait out."""
    running = asyncio.create_task(_run(settings))

    def stop() -> None:
        if not running.cancelling():
            log.info("stopping")
            _exit_after(settings.worker.stop_timeout_s, status=0)
            running.cancel()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop)
    with suppress(asyncio.CancelledError):
        await running


async def _run(settings: Settings) -> None:
    health, metrics = Health(), Metrics()
    http = start_probes(
        settings.worker.http_host, settings.worker.http_port, health, metrics.registry
    )
    await load_kernels()
    async with AsyncExitStack() as stack:
        redis = await stack.enter_async_context(Connection(settings.redis))
        models = await stack.enter_async_context(ServingClient(settings.serving))
        producer = await stack.enter_async_context(Producer(settings.kafka))
        cluster = await retry_until_available(
            lambda: stack.enter_async_context(Cluster(settings)), health
        )
        await retry_until_available(lambda: refuse_eviction(redis), health)
        await retry_until_available(cluster.ensure_topics, health)
        await retry_until_available(lambda: check_marker(redis, cluster, settings), health)

        scorer = Scorer(models, settings)
        alerter = Alerter(models, RedisLedger(redis), settings, RedisStormLog(redis))
        publisher = Publisher(redis, producer, settings)
        runner = BatchRunner(redis, scorer, alerter, publisher, settings, metrics)
        worker = Worker(runner, cluster, health, http)
        await worker.start()
        app = build_app(settings.kafka, worker)
        try:
            await app.start()
            gc.freeze()  # or each full collection would walk through all that is imported
            log.info("started", name=worker.name, http=http)
            stopped = asyncio.create_task(app.wait_until_stopped())
            stopped.add_done_callback(lambda _: worker.fail(RuntimeError("Faust has stopped")))
            await asyncio.shield(worker.failure)
        except Exception as error:
            log.error("failed", cause=str(error))
            _exit_after(settings.worker.stop_timeout_s, getattr(error, "exit_status", 1))
            raise
        finally:
            worker.failure.cancel()
            await worker.finish(settings.worker.stop_timeout_s / 4)
            await app.stop()
            with suppress(UnavailableError):
                await withdraw_report(redis, worker.name)


def _exit_after(timeout_s: float, status: int) -> None:
    """Clients wait without end for a server that is away, and a batch is safe to abandon."""
    timer = threading.Timer(timeout_s, os._exit, [status])
    timer.daemon = True
    timer.start()
