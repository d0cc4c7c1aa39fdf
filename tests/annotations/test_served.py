"""What the served captioner makes of a server's replies."""

import itertools
import socket
import time

import framecode
import pytest
import simplejpeg
from chat_server import chat_server, completion, describe, error

from clipkiln.annotations import keys, served
from clipkiln.annotations.base import Clip
from clipkiln.annotations.captions import CaptionerSettings, without_opening
from clipkiln.annotations.questions import annotator_identity
from clipkiln.errors import BadInput, ClipkilnError


def ask(url, **settings):
    captioner = served.ServedCaptioner(CaptionerSettings("seer", url, **settings), url)
    first, second = (simplejpeg.encode_jpeg(framecode.draw(number)) for number in (7, 3))
    stored = captioner.annotate(Clip({"0.jpg": first, "1.jpg": second}, None, b"", None))
    return captioner.interpret(stored)["caption"]


def test_the_request_holds_the_frames_in_order_and_the_prompt(server):
    assert ask(server.url, prompt="Say.", max_tokens=9) == "Frames 7 3."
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
        ((200, {"choices": [{"finish_reason": "content_filter"}]}, {}), "caption_refused"),
        (completion("<think>A pier.</think>"), "empty_caption"),
        (error(400, "This picture is too narrow."), "request_rejected"),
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
        (error(401, "sk-very-secret is wrong"), r"\*\*\* is wrong.*Set CLIPKILN_CAPTIONER_KEY"),
        (error(400, "At most 1 image(s) may be provided."), "lower captioner.frames"),
        (error(404, "no such model"), "no such model.*Check captioner.model"),
        (error(429, "pay", code="insufficient_quota"), "Check your quota"),
        (error(503, "loading"), "503.*the server's log"),
        ((200, b"<html>", {"content-type": "text/html"}), "no chat completion"),
        ((200, b"<html>", {}), "no chat completion"),
        ((200, {"choices": []}, {}), "no chat completion"),
    ],
)
def test_a_fault_of_the_server_stops_the_run(server, monkeypatch, reply, message):
    monkeypatch.setenv("CLIPKILN_CAPTIONER_KEY", "sk-very-secret")
    server.reply = lambda ids: reply
    with pytest.raises(ClipkilnError, match=f"(?s){server.url}.*{message}"):
        ask(server.url)


def test_a_reply_that_is_cut_off_is_asked_for_again_with_room(server):
    def reply(ids):
        if server.last["max_tokens"] < 2000:
            return completion("A pier is there. I should mention the", "length")
        return completion("A pier is there. I should mention the boat.</think>A ferry leaves.")

    server.reply = reply
    assert ask(server.url) == "A ferry leaves." and len(server.asked) == 2


@pytest.mark.parametrize(
    ("text", "settings"), [("A dog runs. It", {"max_tokens": 5}), ("A dog runs. " * 99 + "A", {})]
)
def test_the_users_own_limit_or_a_loop_gets_no_more_room(server, text, settings):
    server.reply = lambda ids: completion(text, "length")
    assert ask(server.url, **settings) == "A dog runs." and len(server.asked) == 1


def test_our_limit_gives_way_to_a_small_context(server):
    full = error(400, "This model's maximum context length is 2048 tokens.")
    server.reply = lambda ids: full if "max_tokens" in server.last else describe(ids)
    assert ask(server.url) == "Frames 7 3."


def test_temperature_and_extra_go_into_the_request(server):
    ask(server.url)
    assert "temperature" not in server.last
    ask(server.url, temperature=0, extra={"chat_template_kwargs": {"enable_thinking": False}})
    assert server.last["temperature"] == 0
    assert server.last["chat_template_kwargs"] == {"enable_thinking": False}


def test_answers_are_kept_under_the_fingerprint_that_they_were_paid_for():
    def identity(**settings):
        captioner = served.ServedCaptioner(CaptionerSettings("seer", **settings), "")
        return annotator_identity(captioner, captioner.identity())

    assert (
        identity() == identity(questions={"dog": "Is there a dog?"}) == "472be9c60eb33b6dbc4ddfcf"
    )
    assert len({identity(), identity(temperature=0), identity(extra={"top_k": 1})}) == 3


def test_a_server_gets_only_the_key_that_is_meant_for_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "api-key: secret-a\nauthorization: secret-b")
    ask(server.url)
    assert "secret" not in server.headers
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
    assert ask(server.url) and server.last["key"] == "Bearer secret-key"
    monkeypatch.setenv("CLIPKILN_CAPTIONER_KEY", "own")
    assert ask(server.url) and server.last["key"] == "Bearer own"


def test_which_addresses_are_openais(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    theirs = [
        "https://api.openai.com/v1",
        "https://eu.api.openai.com",
        "https://gateway.example:443",
    ]
    others = ["http://api.openai.com/v1", "https://api.openai.com.example/v1"]
    others += ["https://api.openai.com@a.example", "http://gateway.example", "https://a.example:x"]
    assert all(map(keys.is_openais, theirs)) and not any(map(keys.is_openais, others))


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
        ("In this video, we see two iPhones.", "Two iPhones."),
        ("This video clip begins with a wave", "A wave"),
        ("These images depict: rain", "Rain"),
        ("In the image, a cat sleeps.", "A cat sleeps."),
        ("The video game has a dragon.", "The video game has a dragon."),
        ("The picture frames hang on a wall.", "The picture frames hang on a wall."),
        ("Sorry is written on a wall.", "Sorry is written on a wall."),
    ],
)
def test_openings_go(answer, caption):
    assert without_opening(answer) == caption
