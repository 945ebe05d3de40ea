"""The tuner's gRPC face."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from softgrip.errors import InputError, RefusedError
from softgrip.models import datasets
from softgrip.models.store import KINDS, ModelStore, split_ref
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
        self, ledger: Ledger, catalogue: Catalogue, store: ModelStore, announce: Callable[[Key], None]
    ) -> None:
        self._ledger, self._catalogue, self._store, self._announce = ledger, catalogue, store, announce
        self._workers = Workers("the tuner", 2)
        self._rolling_back = asyncio.Lock()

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
            async with asyncio.timeout(_CHUNK_WAIT_S) as idle:
                async for part in request_iterator:
                    idle.reschedule(asyncio.get_running_loop().time() + _CHUNK_WAIT_S)
                    if archive.write(part.chunk) and archive.tell() > datasets.MAX_BYTES:
                        raise InputError(f"a dataset is at most {datasets.MAX_BYTES >> 30} GiB")
            archive.flush()
            dataset_id = await asyncio.to_thread(datasets.put, self._store.blobs, Path(archive.name))
        return pb.UploadDatasetResponse(dataset_id=dataset_id)

    async def SubmitJob(self, request: pb.SubmitJobRequest, context: object) -> pb.SubmitJobResponse:
        def submit() -> pb.Job:
            self._catalogue.check(request.spec)
            datasets.require(self._store.blobs, request.spec.dataset_id)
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

    async def ListModels(self, request: pb.ListModelsRequest, context: object) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=await asyncio.to_thread(_list_models, self._store))

    async def GetModel(self, request: pb.GetModelRequest, context: object) -> pb.GetModelResponse:
        model = await asyncio.to_thread(self._store.load, *split_ref(request.model))
        active = await asyncio.to_thread(self._store.is_active, model)
        return pb.GetModelResponse(model=model.ref, active=active, card=model.card)

    async def RollBackModel(
        self, request: pb.RollBackModelRequest, context: object
    ) -> pb.RollBackModelResponse:
        kind, named = split_ref(request.model)
        name, _, version = named.partition("@")
        async with self._rolling_back:
            _, active = await asyncio.to_thread(self._store.resolve, kind, name)
            if version != active:
                raise RefusedError(f"the version in use is {kind}/{name}@{active}; name that to roll it back")
            earlier = await asyncio.to_thread(self._store.roll_back, kind, name)
        return pb.RollBackModelResponse(model=earlier.ref)


def _list_models(store: ModelStore) -> list[pb.ModelVersions]:
    models = []
    for kind in KINDS:
        for name, versions in sorted(store.versions(kind).items()):
            *_, previous, active = "", "", *store.history(kind, name)
            models.append(
                pb.ModelVersions(
                    kind=kind, name=name, versions=versions, active_version=active, previous_version=previous
                )
            )
    return models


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
