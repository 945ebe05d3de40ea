"""Labelling in a real browser: only what a person saw and meant is saved, and nothing of theirs is lost."""

import io
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from softgrip.storage.blobs import FolderBlobs
from softgrip.storage.frame_store import FrameStore
from softgrip.v1 import vision_pb2
from tests.browser import press
from tests.console.pages import fits_a_phone, shows
from tests.console.test_review import listed, png, upload
from tests.picks import a_pick

CROP = "blueberry"
LEFT = {"meaning": "mature", "centre_x": 0.25, "centre_y": 0.5, "width": 0.25, "height": 0.25}
RIGHT = LEFT | {"centre_x": 0.75}


@pytest.fixture
def frames(served):
    """Three that wait to be labelled, oldest first."""
    yield upload(served, CROP, *map(png, range(3))).json()["frame_ids"]
    for frame_id, _ in listed(served, CROP):
        served.api.delete(path_of(frame_id))


@pytest.fixture
def boxed(served, frames, page):
    """A frame with two ripe boxes, in the editor."""
    served.api.post(path_of(frames[0]), json={"labels": [LEFT, RIGHT]}).raise_for_status()
    edit(page, frames[0])
    return frames[0]


def path_of(frame_id):
    return f"/review/{CROP}/frames/{frame_id}"


def edit(page, frame_id):
    page.goto(f"/#/review/{CROP}/{frame_id}")
    wait_for(page, frame_id)


def wait_for(page, frame_id):
    page.wait_for_url(f"**/{frame_id}")
    expect(page.get_by_alt_text("The frame")).to_have_js_property("complete", True)
    expect(page.get_by_role("button", name="Save", exact=True)).to_be_enabled()


def move_to(page, x, y):
    stage = page.get_by_alt_text("The frame").bounding_box()
    page.mouse.move(stage["x"] + x * stage["width"], stage["y"] + y * stage["height"], steps=2)


def drag(page, start, end):
    for place, button in ((start, page.mouse.down), (end, page.mouse.up)):
        move_to(page, *place)
        button()


def tap(page, place):
    drag(page, place, place)


def saved(served, page, frame_id):
    with page.expect_response(lambda each: each.request.method == "POST"):
        page.keyboard.press("s")
    return served.api.get(path_of(frame_id)).json()["labels"]


def labelled(served):
    return [frame_id for frame_id, listing in listed(served, CROP) if listing == "labelled"]


def near(label, **changes):
    return pytest.approx(label | changes, abs=0.005)


def test_boxes_are_drafted_and_mended_by_pointer_and_keyboard(served, frames, page):
    page.goto(f"/#/review/{CROP}")
    page.get_by_role("link", name="Uploaded").first.click()
    shows(page, "the detector's draft")
    fits_a_phone(page)

    page.get_by_role("button", name=": Ripe").click()
    press(page, "Make it Half-ripe")
    expect(page.get_by_role("button", name=": Half-ripe")).to_be_focused()
    unripe = page.get_by_role("button", name=": Unripe")
    assert unripe.count()
    for _ in range(unripe.count()):
        unripe.first.focus()
        page.keyboard.press("Delete")
    drag(page, (0.3, 0.2), (0.1, 0.1))
    tap(page, (0.2, 0.15))
    drag(page, (0.31, 0.21), (0.41, 0.21))  # by its corner
    for key in ("Shift+Digit4", "ArrowDown", "ArrowDown", "n", "z"):
        page.keyboard.press(key)
    page.get_by_role("link", name="All frames").click()
    page.get_by_role("link", name="Not saved").click()
    expect(page.get_by_role("button", name=": Damaged")).to_be_visible()

    tapped, drawn = saved(served, page, frames[0])
    assert tapped["meaning"] == "semi-mature"
    assert drawn == near({}, meaning="damaged", centre_x=0.25, centre_y=0.16, width=0.3, height=0.1)


@pytest.mark.parametrize("then", ["another frame", "a field"])
def test_a_frame_that_was_left_while_it_loaded_hears_no_key(served, frames, page, then):
    left, other, _ = frames
    held = []
    page.route(f"**/{left}/picture", lambda route: held.append(route))
    with page.expect_request(f"**/{left}/picture"):
        page.goto(f"/#/review/{CROP}/{left}")
    if then == "another frame":
        edit(page, other)
    else:
        page.goto("/#/try")
    with page.expect_request_finished(lambda request: left in request.url):
        held[0].continue_()
    page.wait_for_timeout(200)
    if then == "another frame":
        saved(served, page, other)
    else:
        field = page.locator("input:not([type])").first
        field.press_sequentially("east")
        expect(field).to_have_value("east")
    assert labelled(served) == ([other] if then == "another frame" else [])


def test_a_key_that_is_held_down_saves_one_frame(served, frames, page):
    edit(page, frames[0])
    page.keyboard.down("s")
    wait_for(page, frames[1])
    page.keyboard.down("s")  # a repeat, since it has not been let go
    press(page, "Skip")
    wait_for(page, frames[2])
    assert labelled(served) == frames[:1]


def test_choosing_a_box_or_the_class_of_the_next_relabels_nothing(served, page, boxed):
    for _ in range(2):
        tap(page, (0.25, 0.5))
    expect(page.get_by_role("button", name="Fruit 1")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("3")
    drag(page, (0.1, 0.1), (0.2, 0.2))
    press(page, "4 Damaged")
    drag(page, (0.4, 0.1), (0.5, 0.2))
    meanings = [label["meaning"] for label in saved(served, page, boxed)]
    assert meanings == ["mature", "mature", "immature", "damaged"]


def test_a_drag_in_a_cluster_draws_and_moves_only_a_box_that_was_chosen(served, page, boxed):
    drag(page, (0.3, 0.5), (0.5, 0.7))
    drag(page, (0.45, 0.65), (0.55, 0.75))  # from inside the one that was just drawn
    tap(page, (0.75, 0.5))
    drag(page, (0.75, 0.5), (0.75, 0.3))
    assert saved(served, page, boxed) == [
        LEFT,
        near(RIGHT, centre_y=0.3),
        near(LEFT, centre_x=0.4, centre_y=0.6, width=0.2, height=0.2),
        near(LEFT, centre_x=0.5, centre_y=0.7, width=0.1, height=0.1),
    ]


@pytest.mark.parametrize("keys", ["Control+z", "Meta+z", "z"])
def test_undo_has_its_usual_keys(served, page, boxed, keys):
    drag(page, (0.1, 0.1), (0.2, 0.2))
    drag(page, (0.4, 0.1), (0.5, 0.2))
    page.keyboard.press("Control+Shift+z")
    page.keyboard.press(keys)
    assert len(saved(served, page, boxed)) == 3


def test_on_a_laptop_the_picture_fills_the_screen_and_zooms_about_the_pointer(served, page, boxed):
    page.set_viewport_size({"width": 1366, "height": 660})
    picture = page.get_by_alt_text("The frame")
    fitted = picture.bounding_box()
    assert (fitted["width"] > 750, fitted["y"] + fitted["height"] <= 660) == (True, True)
    expect(page.get_by_role("button", name="Save", exact=True)).to_be_in_viewport(ratio=1)
    move_to(page, 0.5, 0.2)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -400)
    page.keyboard.up("Control")
    expect(page.get_by_role("button", name="Zoom out")).to_be_enabled()
    zoomed = picture.bounding_box()
    assert zoomed["width"] > 2 * fitted["width"]
    assert zoomed["y"] + 0.2 * zoomed["height"] == pytest.approx(fitted["y"] + 0.2 * fitted["height"], abs=2)
    drag(page, (0.48, 0.18), (0.52, 0.22))
    page.keyboard.press("n")
    expect(page.get_by_role("button", name="Fruit 4")).to_be_in_viewport(ratio=1)
    assert saved(served, page, boxed)[2] == near(LEFT, centre_x=0.5, centre_y=0.2, width=0.04, height=0.04)


@pytest.mark.parametrize(("choice", "count"), [("Take theirs", 1), ("Replace theirs", 3)])
def test_a_save_never_replaces_anothers_unasked(served, page, boxed, choice, count):
    drag(page, (0.1, 0.1), (0.2, 0.2))
    page.get_by_role("link", name="All frames").click()
    served.api.post(path_of(boxed), json={"labels": [RIGHT]}).raise_for_status()
    edit(page, boxed)  # with the work that was begun before theirs
    assert saved(served, page, boxed) == [RIGHT]
    shows(page, "Somebody else has saved this frame")
    press(page, choice)
    if choice == "Take theirs":
        expect(page.get_by_role("button", name="Fruit")).to_have_count(1)
        saved(served, page, boxed)
    page.wait_for_url(lambda url: boxed not in url)
    assert len(served.api.get(path_of(boxed)).json()["labels"]) == count


def test_a_save_may_be_repeated_if_its_answer_was_lost(served, frames):
    answers = [
        served.api.post(path_of(frames[0]), json={"labels": labels, "replacing": ""}).status_code
        for labels in ([LEFT], [LEFT], [RIGHT])
    ]
    assert answers == [200, 200, 409]


def test_a_second_save_of_ones_own_is_no_clash(served, page, boxed):
    page.route(f"**/v1/review/{CROP}", lambda route: route.abort(), times=1)
    drag(page, (0.1, 0.1), (0.2, 0.2))
    saved(served, page, boxed)
    shows(page, "did not answer")
    drag(page, (0.4, 0.1), (0.5, 0.2))
    assert len(saved(served, page, boxed)) == 4


def test_work_goes_on_from_where_it_began_in_the_list(frames, page):
    page.goto(f"/#/review/{CROP}")
    page.get_by_role("link", name="Uploaded").nth(1).click()
    for frame_id in frames[1], frames[2], frames[0]:
        wait_for(page, frame_id)
        press(page, "Save")
    shows(page, "3 frames labelled")


def test_a_skipped_frame_stays_behind(frames, page):
    edit(page, frames[0])
    press(page, "Skip")
    for frame_id in frames[1:]:
        wait_for(page, frame_id)
        press(page, "Save")
    shows(page, "2 frames labelled", "Skipped")


@pytest.mark.parametrize("is_labelled", [False, True])
def test_a_robots_frame_that_is_removed_does_not_come_back(served, page, is_labelled):
    pick = a_pick()
    pick.crop = CROP
    pick.frame_id = uuid.uuid4().hex
    pictures = FrameStore(FolderBlobs(served.home / "models"), hours=1, megabytes=100)
    pictures.put(pick.frame_id, vision_pb2.Image(encoded=png(0)))
    served.add([pick])
    if is_labelled:
        served.api.post(path_of(pick.frame_id), json={"labels": [LEFT]}).raise_for_status()
    edit(page, pick.frame_id)
    press(page, "Remove frame")
    press(page, "Remove")
    shows(page, "No frames are waiting", "0 frames labelled")
    assert served.api.post(path_of(pick.frame_id), json={"labels": [LEFT]}).status_code == 404
    assert pictures.has(pick.frame_id)


def test_unsaved_boxes_outlast_a_sign_out_unless_their_owner_gives_them_up(served, frames, page):
    """The answers about the session are the test's; test_access.py has the real ones."""
    session = served.api.get("/session").json() | {"name": "ana", "role": "trainer"}
    page.route("**/session", lambda route: route.fulfill(json=session))

    def lose_access(next_name):
        session["name"] = next_name
        page.evaluate("import('/static/api.js').then((api) => api.signOut(api.REVOKED))")
        shows(page, f"Signed in as {next_name}", "The chosen box")

    edit(page, frames[0])
    page.keyboard.press("4")
    drag(page, (0.1, 0.1), (0.2, 0.2))
    drawn = page.get_by_role("button", name=": Damaged")
    lose_access("ben")
    expect(drawn).to_have_count(0)
    lose_access("ana")
    press(page, "Sign out")
    shows(page, "Your boxes on 1 frame are not saved")
    press(page, "Not now")
    expect(drawn).to_have_count(1)
    press(page, "Sign out")
    page.get_by_role("dialog").get_by_role("button", name="Sign out").click()
    expect(drawn).to_have_count(0)
    shows(page, "The chosen box")
    expect(drawn).to_have_count(0)


def test_more_photos_than_one_request_may_hold_are_added_and_a_bad_one_is_named(
    served, frames, page, tmp_path
):
    for number in range(30):
        data = io.BytesIO()
        Image.new("RGB", (64, 48), (8 * number, 90, 40)).save(data, "JPEG")
        (tmp_path / f"{number}.jpg").write_bytes(data.getvalue().ljust(5 * 2**20))  # as large as a phone's
    (tmp_path / "notes.jpg").write_text("not a picture")
    page.goto(f"/#/review/{CROP}")
    page.get_by_label("Photos").set_input_files(sorted(tmp_path.glob("*.jpg"), reverse=True))
    press(page, "Add")
    shows(page, "Added 30 of 31", "notes.jpg:")
    assert len(listed(served, CROP)) == len(frames) + 30
