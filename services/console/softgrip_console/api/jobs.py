"""Training, tuning, comparing and promoting: each is a job on an uploaded dataset."""

import json
from typing import Annotated, Any, Self

from fastapi import APIRouter, UploadFile
from google.protobuf.json_format import ParseDict
from pydantic import Field, StrictBool

from softgrip.auth.access import on_behalf
from softgrip.errors import RefusedError
from softgrip.rpc import MAX_DEADLINE_S
from softgrip.rpc.channel import calling
from softgrip.v1 import tuner_pb2 as pb
from softgrip_console.backends import Backends, BackendsDep, ask
from softgrip_console.inputs import ModelName, Name, Ref, RequestModel, Text
from softgrip_console.uploads import scratch, send_dataset
from softgrip_console.views import View, with_fields

router = APIRouter(tags=["Jobs"])

Count = Annotated[int, Field(ge=0, le=10**6)]


class TableOptions(RequestModel):
    features: list[Text] = Field([])
    columns: dict[Text, Text] = Field(
        {}, description='A name with its unit, to its header: {"hardness_gf": "Fmax"}.'
    )
    group: Text = ""
    skip_bad_rows: bool = False
    response: Text = ""
    sheet: Text = ""


class ExportOptions(RequestModel):
    units: dict[Text, Text] = Field({})
    specimen: Text = ""
    tare: bool | None = None
    columns: dict[Text, Text] = Field({})
    sheet: Text = ""


class Search(RequestModel):
    published: bool = False
    budget: Count = 0
    seed: Count = 0


class Spec(RequestModel):
    """As `JobSpec` in tuner.proto, except that nothing is promoted unless that is asked for."""

    kind: Name = Field(examples=["hardness", "tune-rbf", "review"])
    dataset_id: Name
    data_name: Text = Field("", description="The file's name, for lists.")
    name: ModelName | None = None
    candidate: Ref | None = Field(None, description="For review.")
    compare_only: bool = True
    base: Text = ""
    steps: Count = 0
    credit: Text = ""
    crop: Text = ""
    classes: dict[Text, Text] = Field({}, description="For vision: what each class name means.")
    risk: float | None = None
    table: TableOptions = TableOptions()
    exports: ExportOptions = ExportOptions()
    search: Search = Search()


class Promotion(RequestModel):
    compare_only: StrictBool = Field(False, description="Only judge it again, against what is in use now.")
    replacing: Text | None = Field(None, description="Promote only while this version is the one in use.")
    override_reason: Text = Field("", description="Why to go on despite the job's concerns. It is recorded.")
    canary_robots: list[Name] = Field(
        [], max_length=1000, description="Try it on these robots or groups only."
    )


class Dataset(View):
    dataset_id: str


@with_fields(pb.Comparison)
class Comparison(View):
    """On data that neither learned from. Lower is better, and a score that is not finite is null."""

    candidate_error: float | None
    active_error: float | None
    candidate_unsafe: float | None
    active_unsafe: float | None


@with_fields(pb.JobResult, but=("metrics_json",))
@with_fields(pb.JobSpec, "kind", "name", "candidate", "compare_only", "crop", "data_name", "credit")
@with_fields(pb.Job, but=("spec", "result"))
class Job(View):
    """`state` says whether the job ran, and `verdict` what became of its model."""

    metrics: dict[str, Any]
    comparison: Comparison | None

    @classmethod
    def describing(cls, job: pb.Job) -> Self:
        result = job.result
        if result.model and not result.verdict:  # a job from before verdicts were stored
            judged = pb.VERDICT_PASSED if result.comparison.passed else pb.VERDICT_REFUSED
            result.verdict = pb.VERDICT_PROMOTED if result.active else judged
        result.replacing = result.replacing or result.comparison.active_model.partition("@")[2]
        return cls.of(job.spec, result, job, metrics=json.loads(result.metrics_json or "{}"))


class Jobs(View):
    jobs: list[Job]


@router.post("/datasets")
async def upload_dataset(backends: BackendsDep, file: UploadFile) -> Dataset:
    """A table, or a zip archive of a folder of photos or exports."""
    async with scratch() as files:
        return Dataset(dataset_id=await send_dataset(backends, await files.keep(file)))


@router.post("/jobs")
async def submit_job(backends: BackendsDep, spec: Spec) -> Job:
    return await submit(backends, ParseDict(spec.model_dump(exclude_none=True), pb.JobSpec()))


@router.get("/jobs")
async def list_jobs(backends: BackendsDep) -> Jobs:
    """The latest hundred, newest first, without their trials."""
    found = await ask(backends.tuner.ListJobs, pb.ListJobsRequest())
    return Jobs(jobs=list(map(Job.describing, found.jobs)))


@router.get("/jobs/{job_id}")
async def get_job(backends: BackendsDep, job_id: Name) -> Job:
    return Job.describing(await _fetch(backends, job_id))


@router.post("/jobs/{job_id}/cancel")
async def cancel_job(backends: BackendsDep, job_id: Name) -> Job:
    return Job.describing((await ask(backends.tuner.CancelJob, pb.CancelJobRequest(job_id=job_id))).job)


@router.post("/jobs/{job_id}/promote")
async def promote_model(backends: BackendsDep, job_id: Name, promotion: Promotion | None = None) -> Job:
    """Starts a job that judges this one's model again, against what is in use now, and promotes it."""
    job = await _fetch(backends, job_id)
    if not (job.result.model and job.spec.dataset_id):
        raise RefusedError(f"job {job_id} has no model, or its data was not uploaded; compare on a file")
    for name in Promotion.model_fields:
        job.spec.ClearField(name)  # type: ignore[arg-type]
    asked = promotion.model_dump() if promotion else {}
    job.spec.MergeFrom(pb.JobSpec(kind="review", candidate=job.result.model, **asked))
    return await submit(backends, job.spec)


async def submit(backends: Backends, spec: pb.JobSpec) -> Job:
    return Job.describing((await ask(backends.tuner.SubmitJob, pb.SubmitJobRequest(spec=spec))).job)


async def _fetch(backends: Backends, job_id: str) -> pb.Job:
    watch = backends.tuner.WatchJob(
        pb.WatchJobRequest(job_id=job_id), timeout=MAX_DEADLINE_S, metadata=on_behalf()
    )
    try:
        with calling("the tuner service"):
            return (await anext(aiter(watch))).job
    finally:
        watch.cancel()
