"""The tuner's gRPC face."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from softgrip import datasets
from softgrip.blobs import Blobs
from softgrip.errors import InputError
from softgrip.rpc.workers import Workers
from softgrip.v1 import tuner_pb2 as pb
from softgrip.v1 import tuner_pb2_grpc
from softgrip_tuner.jobs.ledger import Key, Ledger
from softgrip_tuner.jobs.runner import Catalogue

_WATCH_S = 0.25
_CHUNK_WAIT_S = 60.0


class TunerServicer(tuner_pb2_grpc.TunerServiceServicer):
    full_name = "softgrip.v1.TunerService"

    def __init__(
        self, ledger: Ledger, catalogue: Catalogue, blobs: Blobs, announce: Callable[[Key], None]
    ) -> None:
        self._ledger, self._catalogue, self._blobs, self._announce = ledger, catalogue, blobs, announce
        self._workers = Workers("the tuner", 2)

    def add_to(self, server: grpc.aio.Server) -> None:
        tuner_pb2_grpc.add_TunerServiceServicer_to_server(self, server)

    async def Suggest(self, request: pb.SuggestRequest, context: object) -> pb.SuggestResponse:
        return await self._workers.run(lambda: _suggest(request))

    async def Analyse(self, request: pb.AnalyseRequest, context: object) -> pb.AnalyseResponse:
        return await self._workers.run(lambda: _analyse(request))

    async def UploadDataset(
        self, request_iterator: AsyncIterator[pb.UploadDatasetRequest], context: object
    ) -> pb.UploadDatasetResponse:
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            while part := await asyncio.wait_for(anext(request_iterator, None), _CHUNK_WAIT_S):
                if archive.write(part.chunk) and archive.tell() > datasets.MAX_BYTES:
                    raise InputError(f"a dataset is at most {datasets.MAX_BYTES >> 30} GiB")
            archive.flush()
            dataset_id = await asyncio.to_thread(datasets.put, self._blobs, Path(archive.name))
        return pb.UploadDatasetResponse(dataset_id=dataset_id)

    async def SubmitJob(self, request: pb.SubmitJobRequest, context: object) -> pb.SubmitJobResponse:
        def submit() -> pb.Job:
            self._catalogue.check(request.spec)
            datasets.require(self._blobs, request.spec.dataset_id)
            self._announce(key := self._ledger.submit(request.spec))
            return self._ledger.get(key.job_id)

        return pb.SubmitJobResponse(job=await asyncio.to_thread(submit))

    async def WatchJob(self, request: pb.WatchJobRequest, context: Any) -> None:  # type: ignore[override]
        sent = b""
        while True:
            job = await asyncio.to_thread(self._ledger.get, request.job_id)
            if (now := job.SerializeToString(deterministic=True)) != sent:
                await context.write(pb.WatchJobResponse(job=job))
            if job.state >= pb.JOB_STATE_SUCCEEDED:
                return
            sent = now
            await asyncio.sleep(_WATCH_S)

    async def CancelJob(self, request: pb.CancelJobRequest, context: object) -> pb.CancelJobResponse:
        await asyncio.to_thread(self._ledger.cancel, request.job_id)
        return pb.CancelJobResponse(job=await asyncio.to_thread(self._ledger.get, request.job_id))

    async def ListJobs(self, request: pb.ListJobsRequest, context: object) -> pb.ListJobsResponse:
        return pb.ListJobsResponse(
            jobs=await asyncio.to_thread(self._ledger.latest, min(request.limit or 100, 1000))
        )


def _suggest(request: pb.SuggestRequest) -> pb.SuggestResponse:
    from softgrip_tuner.rsm.study import Study

    study = Study(request.factors, request.search)
    for trial in request.trials:
        if trial.HasField("loss"):
            study.tell(trial, trial.loss)
    trials = study.ask()
    return pb.SuggestResponse(trials=trials, best=None if trials else study.best())


def _analyse(request: pb.AnalyseRequest) -> pb.AnalyseResponse:
    from softgrip_tuner.rsm import analysis, space, terms

    region = space.Space(request.factors)
    points = region.points([trial.settings for trial in request.trials])
    losses = np.array([trial.loss if trial.HasField("loss") else np.nan for trial in request.trials])
    wanted = terms.parse(request.terms, region.names) if request.terms else None
    summary = analysis.analyse(region, points, losses, wanted or "auto", log=request.log).summary()
    return pb.AnalyseResponse(
        **{name: summary[name] for name in pb.AnalyseResponse.DESCRIPTOR.fields_by_name}
    )
