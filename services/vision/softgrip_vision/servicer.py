"""Vision's gRPC face."""

import grpc

from softgrip.rpc.workers import Workers
from softgrip.v1 import vision_pb2_grpc
from softgrip.v1.vision_pb2 import MeasureRequest, MeasureResponse
from softgrip_vision.pipeline import VisionPipeline


class VisionServicer(vision_pb2_grpc.VisionServiceServicer):
    full_name = "softgrip.v1.VisionService"

    def __init__(self, pipeline: VisionPipeline, workers: int) -> None:
        self._pipeline, self._workers = pipeline, Workers("vision", workers)

    def add_to(self, server: grpc.aio.Server) -> None:
        vision_pb2_grpc.add_VisionServiceServicer_to_server(self, server)

    async def Measure(self, request: MeasureRequest, context: object) -> MeasureResponse:
        return await self._workers.run(lambda: self._pipeline.measure(request.frame))
