import pytest

from clipkiln.text.replies import caption_of, is_looping

FERRY = "A ferry leaves the pier."
BOTH = f"{FERRY} The camera pans left."


@pytest.mark.parametrize(
    "caption",
    [
        BOTH,
        "ferry, pier, dusk, slow pan",
        'A sign reads "Stop. Stop. Let me in." Dr. Lee walks 3.5 m to it.',
        '"Run!" she shouts, and "Run!" she shouts.',
        "The price is 2 * 3 * 4, file_name_one is open, and #1 wins 1000000000 points.",
        'A man jumps very, very high - over a 6" fence. Then he lands.',
        "A man in the U.S. Army walks. A man in the U.S. Navy waves.",
        "Subject: a ferry. Camera: static.",
        "Here is a dog. Sure enough, it runs. If you look closely, it limps.",
        "First responders carry a man. Letters fall.",
        "一只狗在奔跑。镜头向左移动。",
        '{"subject": "a ferry", "camera": "static"}',
    ],
)
def test_a_sound_caption_stays_as_it_is(caption):
    assert caption_of(caption, cut=False) == caption


@pytest.mark.parametrize(
    ("reply", "caption"),
    [
        (f"<think>\nI see a pier.\n</think>\n\n{FERRY}", FERRY),
        (f"Let me look. A boat.\n</think>\n{FERRY}", FERRY),
        (f"{FERRY}<think>Was that right?</think>", FERRY),
        (f"<think>Hm.</think><answer><|begin_of_box|>{FERRY}<|end_of_box|></answer>", FERRY),
        (f"◁think▷Hm.◁/think▷{FERRY}<|im_end|>\n<|im_start|>user\nMore.", FERRY),
        (f"<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>{FERRY}", FERRY),
        ("Thinking Process:\n1. Look at it.\n2. A boat.", ""),
        ("**Ferry at dusk**", "Ferry at dusk"),
        (f"{FERRY}\n\nNote: I saw only four frames.", FERRY),
        (f"Assistant: {FERRY}\nUser: And then?", FERRY),
        (f'```json\n{{"caption": "{FERRY}"}}\n```', FERRY),
        (f'**Caption:** "{FERRY}"', FERRY),
        (f"Sure! Here's a description of the video:\n\n{FERRY}\n\nLet me know if so!", FERRY),
        (f"Certainly, here is a short caption: {FERRY} Would you like more?", FERRY),
        ("Based on the frames provided, a **ferry** *leaves* the `pier`.", FERRY),
        (f"## Overview\n\n- **Subject:** {FERRY}\n- The camera pans left\n\n---", BOTH),
        (f"### Description {FERRY} 1. **Camera**: The camera pans left.", BOTH),
        (f"{FERRY} Key details:\n* The camera\n pans left.", BOTH),
        (f"{FERRY} The camera pans left. " * 3, BOTH),
        (" ".join(f"In frame {n} it rains." for n in range(1, 9)), "In frame 1 it rains."),
        ("A ferry leaves " + "the " * 30 + "pier.", FERRY),
    ],
)
def test_only_sentences_about_the_clip_are_kept(reply, caption):
    assert caption_of(reply, cut=False) == caption
    assert caption_of(caption, cut=False) == caption


@pytest.mark.parametrize(
    ("reply", "caption"),
    [
        (f"{FERRY} The camera follows a group of", FERRY),
        (f"{FERRY} On deck stands Mr.", FERRY),
        (f"{FERRY}\n- The camera pans left\n- It follows a", BOTH),
        ("一只狗在奔跑。镜头向", "一只狗在奔跑。"),
        ("A ferry leaves the", ""),
        ("<think>I see a pier. It has a", ""),
        ("Okay, so the user wants a caption. I see a pier. It has", ""),
        ('{"subject": "A ferry. It is red.", "camera": "The camera pans. It', ""),
    ],
)
def test_a_reply_that_was_cut_off_keeps_its_whole_sentences(reply, caption):
    assert caption_of(reply, cut=True) == caption


def test_a_loop_is_told_from_a_long_reply():
    assert is_looping(f"{FERRY} " * 5) and is_looping("A " + "red, blue, " * 9)
    assert not is_looping(f"{BOTH} Gulls follow it. The sun sets behind")
