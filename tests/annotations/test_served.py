"""What the served captioner makes of a server's replies."""

import itertools
import socket
import time

import framecode
import pytest
import simplejpeg
from chat_server import chat_server, completion, describe, error

from clipkiln.annotations import served
from clipkiln.annotations.base import Clip
from clipkiln.annotations.captions import CaptionerSettings, accepted, without_opening
from clipkiln.errors import BadInput, ClipkilnError


def ask(url, **settings):
    captioner = served.ServedCaptioner(CaptionerSettings("seer", url, **settings), url)
    first, second = (simplejpeg.encode_jpeg(framecode.draw(number)) for number in (7, 3))
    return captioner.annotate(Clip({"0.jpg": first, "1.jpg": second}, None, b"", None))["caption"]


def test_the_request_holds_the_frames_in_order_and_the_prompt(server):
    assert ask(server.url, prompt="Say.", max_tokens=9) == "The video shows frames 7 3."
    assert server.last["path"] == "/v1/chat/completions" and server.last["max_tokens"] == 9
    assert server.last["messages"][0]["content"][-1] == {"type": "text", "text": "Say."}


def test_a_server_on_this_machine_is_not_asked_through_a_proxy(server, monkeypatch):
    with chat_server() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        ask(server.url)
    assert (server.asked, proxy.asked) == ([[7, 3]], [])


def test_a_rate_limit_is_waited_out_however_often_it_comes(server):
    times = []

    def reply(ids):
        times.append(time.monotonic())
        limited = (429, {"error": {"message": "slow down"}}, {"retry-after": "0.05"})
        return limited if len(times) < 8 else describe(ids)

    server.reply = reply
    assert ask(server.url).endswith("7 3.")
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.05


def test_the_newer_name_of_the_limit_is_used_where_it_is_asked_for(server):
    wrong = error(400, "Use max_completion_tokens.", param="max_tokens")
    server.reply = lambda ids: wrong if "max_tokens" in server.last else describe(ids)
    assert ask(server.url, max_tokens=9) and server.last["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion(None), "empty_caption"),
        (completion(" \n"), "empty_caption"),
        (completion(None, refusal="No."), "caption_refused"),
        (completion("A", "content_filter"), "caption_refused"),
        (completion("I’m sorry, but I can’t help with that."), "caption_refused"),
        (error(400, "unsafe", code="content_policy_violation"), "caption_refused"),
    ],
)
def test_a_refusal_or_no_answer_fails_the_clip(server, reply, reason):
    server.reply = lambda ids: reply
    with pytest.raises(BadInput) as raised:
        ask(server.url)
    assert (raised.value.reason, raised.value.status, len(server.asked)) == (reason, "failed", 1)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(401, "sk-very-secret is wrong"), r"\*\*\* is wrong.*Set OPENAI_API_KEY"),
        (error(404, "no such model"), "no such model.*Check captioner.model"),
        (error(429, "pay", code="insufficient_quota"), "Check your quota"),
        (error(503, "loading"), "503.*the server's log"),
        ((200, b"<html>", {"content-type": "text/html"}), "no chat completion"),
        ((200, b"<html>", {}), "no chat completion"),
        ((200, {"choices": []}, {}), "no chat completion"),
    ],
)
def test_a_fault_of_the_server_stops_the_run(server, monkeypatch, reply, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    server.reply = lambda ids: reply
    with pytest.raises(ClipkilnError, match=f"(?s){server.url}.*{message}"):
        ask(server.url)


def test_a_server_that_is_down_stops_the_run(monkeypatch):
    monkeypatch.setattr(served, "_RETRIES", 0)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # and never listens
        with pytest.raises(ClipkilnError, match=r"(?s)cannot be reached.*Start the server"):
            ask(f"http://127.0.0.1:{ours.getsockname()[1]}/v1")


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        ("The video shows a dog. The video shows more.", "A dog. The video shows more."),
        ("In this video, we see\n two iPhones.", "Two iPhones."),
        ("This video clip begins with a wave", "A wave"),
        ("These images depict: rain", "Rain"),
        ("In the image, a cat sleeps.", "A cat sleeps."),
        ("The video game has a dragon.", "The video game has a dragon."),
        ("The picture frames hang on a wall.", "The picture frames hang on a wall."),
        ("Sorry is written on a wall.", "Sorry is written on a wall."),
    ],
)
def test_openings_go(answer, caption):
    assert without_opening(accepted(answer)) == caption
