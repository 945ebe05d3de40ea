"""Which of the fleet's frames are worth labelling, and the gRPC face of those that are kept."""

import asyncio
import itertools
from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sa

from softgrip.db import reading
from softgrip.db.schema import picks
from softgrip.errors import InputError, NotFoundError
from softgrip.formats.classes import MEANINGS
from softgrip.formats.yolo import YoloBox
from softgrip.models.crops import CropStore
from softgrip.names import require_name
from softgrip.storage.frame_store import FrameStore, stored_ids
from softgrip.storage.label_store import LEAST_SHARE, LabelStore
from softgrip.v1 import labels_pb2 as pb
from softgrip.v1 import labels_pb2_grpc
from softgrip.v1.picker_pb2 import Pick
from softgrip.v1.vision_pb2 import MATURITY_MATURE, Image

_RECENT_PICKS = 3000
_RECENT_MISSES = 300
_FRAMES_OF_EACH = 12  # of each reason to list one
_TRIES_OF_EACH = 60  # most frames may have expired
_MAX_LABELS = 1000
_FRUIT = [meaning for meaning in MEANINGS if meaning not in ("stem", "ignore")]


class LabelServicer(labels_pb2_grpc.LabelServiceServicer):
    full_name = "softgrip.v1.LabelService"

    def __init__(self, engine: sa.Engine, frames: FrameStore, crops: CropStore) -> None:
        self._engine = engine
        self._frames = frames
        self._crops = crops

    async def ListFrames(self, request: pb.ListFramesRequest, context: object) -> pb.ListFramesResponse:
        crop = await self._crops.fetch(request.crop)
        store = LabelStore(self._crops.store.blobs, crop.name)
        kept = await asyncio.to_thread(store.frames)
        known = {frame.frame_id for frame in kept} | await asyncio.to_thread(store.removed)
        frames = await asyncio.to_thread(worth_labelling, self._engine, self._frames, crop.name, known)
        for frame_id, kept_at, labelled in kept:
            listing = pb.LISTING_LABELLED if labelled else pb.LISTING_UPLOADED
            frames.append(pb.ListedFrame(frame_id=frame_id, listing=listing))
            frames[-1].time.FromDatetime(kept_at)
        return pb.ListFramesResponse(frames=sorted(frames, key=lambda frame: frame.listing))

    async def GetFrame(self, request: pb.GetFrameRequest, context: object) -> pb.GetFrameResponse:
        store = await self._store(request.crop)
        jpeg = await asyncio.to_thread(store.jpeg, request.frame_id)
        if not jpeg and await asyncio.to_thread(store.is_removed, request.frame_id):
            raise NotFoundError("that frame has been removed")
        image = Image(encoded=jpeg) if jpeg else await asyncio.to_thread(self._frames.find, request.frame_id)
        if image is None:
            raise NotFoundError("that frame is no longer kept")
        response = pb.GetFrameResponse(image=image, kept=bool(jpeg))
        if labelled := await asyncio.to_thread(store.labels, request.frame_id):
            fruit = (label for label in map(_label_of, labelled.boxes) if label.meaning in _FRUIT)
            response.labels.CopyFrom(pb.Labels(labels=fruit))
            response.revision = labelled.revision
        return response

    async def KeepFrame(self, request: pb.KeepFrameRequest, context: object) -> pb.KeepFrameResponse:
        if len(request.labels.labels) > _MAX_LABELS:
            raise InputError(f"a frame has {_MAX_LABELS:,} labels at most")
        boxes = list(map(_box_of, request.labels.labels))
        store = await self._store(request.crop)
        await asyncio.to_thread(store.keep, request.frame_id, request.jpeg)
        if not request.HasField("labels"):
            return pb.KeepFrameResponse()
        replacing = request.replacing if request.HasField("replacing") else None
        revision = await asyncio.to_thread(store.label, request.frame_id, boxes, replacing)
        return pb.KeepFrameResponse(revision=revision)

    async def RemoveFrame(self, request: pb.RemoveFrameRequest, context: object) -> pb.RemoveFrameResponse:
        store = await self._store(request.crop)
        is_a_robots = await asyncio.to_thread(self._frames.has, require_name("frame_id", request.frame_id))
        await asyncio.to_thread(store.remove, request.frame_id, is_a_robots=is_a_robots)
        return pb.RemoveFrameResponse()

    async def PackFrames(self, request: pb.PackFramesRequest, context: object) -> pb.PackFramesResponse:
        crop = await self._crops.fetch(request.crop)
        dataset_id, count = await asyncio.to_thread(LabelStore(self._crops.store.blobs, crop.name).pack)
        detector = crop.name if "detector" in crop.borrowed else crop.detector.partition("@")[0]
        return pb.PackFramesResponse(dataset_id=dataset_id, frames=count, detector=detector)

    async def _store(self, crop: str) -> LabelStore:
        return LabelStore(self._crops.store.blobs, (await self._crops.fetch(crop)).name)


def worth_labelling(
    engine: sa.Engine, frames: FrameStore, crop: str, known: Collection[str]
) -> list[pb.ListedFrame]:
    """Frames' ids are random, so the first by id are an even sample, and the same from call to call."""
    found: dict[tuple[str, str], pb.ListedFrame] = {}
    for frame in sorted(_recent_frames(engine, crop), key=lambda frame: (frame.listing, frame.frame_id)):
        if not any(frame_id in known for frame_id in stored_ids(frame.robot_id, frame.frame_id)):
            found.setdefault((frame.robot_id, frame.frame_id), frame)
    listed: dict[str, pb.ListedFrame] = {}
    for _, alike in itertools.groupby(found.values(), key=lambda frame: frame.listing):
        present = _present(frames, itertools.islice(alike, _TRIES_OF_EACH))
        for frame in itertools.islice(present, _FRAMES_OF_EACH):
            listed.setdefault(frame.frame_id, frame)
    return list(listed.values())


def _present(frames: FrameStore, candidates: Iterable[pb.ListedFrame]) -> Iterator[pb.ListedFrame]:
    """Those whose picture is still kept, each with the id that it is kept under."""
    for frame in candidates:
        frame.frame_id = next(filter(frames.has, stored_ids(frame.robot_id, frame.frame_id)), "")
        if frame.frame_id:
            yield frame


def _recent_frames(engine: sa.Engine, crop: str) -> Iterator[pb.ListedFrame]:
    """Once for each pick."""
    newest = sa.select(picks.c.crop, picks.c.reason, picks.c.plan_pb).order_by(picks.c.planned_at.desc())
    with reading(engine) as db:
        rows = [
            *db.execute(newest.where(picks.c.reason == "no_contact").limit(_RECENT_MISSES)),
            *db.execute(newest.limit(_RECENT_PICKS)),
        ]
    for own_crop, reason, plan in rows:
        if own_crop != crop or not plan:
            continue
        pick = Pick.FromString(plan)
        if reason == "no_contact":
            listing = pb.LISTING_MET_NOTHING
        elif pick.fruit.warning or (
            pick.fruit.maturity == MATURITY_MATURE and reason in ("unripe", "damaged")
        ):
            listing = pb.LISTING_DISAGREEMENT
        else:
            listing = pb.LISTING_SAMPLE
        yield pb.ListedFrame(
            frame_id=pick.frame_id, listing=listing, time=pick.planned_at, robot_id=pick.robot_id
        )


def _label_of(box: YoloBox) -> pb.Label:
    """A stored share may have been rounded to zero, which could not be saved again."""
    x, y, width, height = (max(LEAST_SHARE, share) for share in box[1:5])
    return pb.Label(meaning=MEANINGS[box.label], centre_x=x, centre_y=y, width=width, height=height)


def _box_of(label: pb.Label) -> YoloBox:
    shares = label.centre_x, label.centre_y, label.width, label.height
    if label.meaning not in _FRUIT or not all(LEAST_SHARE <= share <= 1 for share in shares):
        raise InputError(
            f"a label needs a meaning ({', '.join(_FRUIT)}), and numbers from {LEAST_SHARE} to 1"
        )
    return YoloBox(MEANINGS.index(label.meaning), *shares)
