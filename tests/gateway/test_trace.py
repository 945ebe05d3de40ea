from softgrip.v1.command_pb2 import PICK_STATE_HOLDING, PICK_STATE_PICKED, PickResult
from softgrip.v1.relaxation_pb2 import ForecastResponse
from softgrip_gateway.control.trace import MAX_OUTLOOKS, Outlooks


def test_the_first_forecast_after_each_squeeze_is_kept_within_a_bound_until_the_pick_ends():
    result = PickResult(state=PICK_STATE_HOLDING, held_from_s=1)
    outlooks = Outlooks(result)
    for tick in range(40):
        result.resqueezes += tick == 25
        outlooks.add(ForecastResponse(time_s=tick / 10))
    assert [each.time_s for each in result.outlooks] == [1, 2.5]
    for time_s in range(4, 600):
        outlooks.add(ForecastResponse(time_s=time_s))
    assert (len(result.outlooks) <= MAX_OUTLOOKS, result.outlooks[0].time_s) == (True, 1)
    result.state = PICK_STATE_PICKED
    outlooks.add(ForecastResponse(time_s=700))
    assert 590 < result.outlooks[-1].time_s < 600
