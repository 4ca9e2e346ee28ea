"""Scam campaigns, warnings about them, and near-copies. A language model wrote all of it."""

import random
import re
from typing import NamedTuple


class Campaign(NamedTuple):
    template: str  # {a|b} is a choice, # a digit
    warnings: list[str]  # {} is a quoted variant

    def variants(self, count: int, rng: random.Random) -> list[str]:
        def one() -> str:
            text = re.sub(r"\{(.*?)\}", lambda slot: rng.choice(slot[1].split("|")), self.template)
            return re.sub("#", lambda _: str(rng.randrange(10)), text)

        return [one() for _ in range(count)]


QUOTING = [
    'Just got this, obviously a scam, do not click it: "{}"',
    'My mum nearly fell for this one yesterday. "{}" Please warn your parents.',
    '"{}" <- is this real or should I report it?',
]
CAMPAIGNS = [
    Campaign(
        "{Hi|Hello|Dear customer}, your {parcel|package} is being held at our depot because of an "
        "unpaid fee of £#.##. Pay within {24|48} hours at {post|track|ship}-####.example/pay or it "
        "will be returned to the sender.",
        [
            "Watch out for texts saying your parcel is held at a depot over an unpaid "
            "fee, it's a scam",
            "The post office never asks you to pay a fee by text. Don't click those parcel links!",
            "I got one of those fake unpaid delivery fee messages today and reported it",
            "Police are warning about a scam that says your package will be returned to the sender",
            *QUOTING,
        ],
    ),
    Campaign(
        "{Security alert|Bank alert|Notice}: a payment of $###.## was "
        "{attempted|requested} from your "
        "account on a new device. If this was not you, cancel it {now|immediately} at "
        "secure-#####.example/stop",
        [
            "That text about a payment from a new device is fake, your bank would never "
            "send a link",
            "PSA: scammers are sending security alerts asking you to cancel a payment. "
            "Ignore them.",
            "Dad got a fake bank alert about a new device and luckily rang me first",
            "If you get a message saying a payment was attempted from your account, call the bank",
            *QUOTING,
        ],
    ),
    Campaign(
        "{Hey|Hi|Hello}! We are hiring part-time {product|hotel|app} reviewers. Earn "
        "$### a day from "
        "your phone, no experience needed, paid daily. Message our {recruiter|manager} "
        "on +1 555 01## "
        "to start today.",
        [
            "Those part-time reviewer jobs that pay daily are a scam, they end up "
            "asking for deposits",
            "No real recruiter offers hundreds a day from your phone with no "
            "experience. Block them.",
            "A friend lost money to the fake hiring messages that are going around, be careful",
            "Anyone else keep getting spam about earning money by reviewing hotels?",
            *QUOTING,
        ],
    ),
]


def near_copy(text: str, rng: random.Random) -> str:
    """With new digits, and two of the small changes that senders make."""

    def at_a_word(change: str) -> str:
        words = text.split()
        place = rng.randrange(len(words))
        word = words[place]
        words[place] = word + word[-1] if change == "typo" else ""
        return " ".join(filter(None, words)) or text

    text = re.sub(r"\d", lambda _: str(rng.randrange(10)), text)
    for change in rng.sample(["case", "punctuation", "greeting", "ending", "typo", "drop"], 2):
        if change == "case":
            text = text.swapcase()
        elif change == "punctuation":
            text = re.sub(r"[.,!?]+", "!", text)
        elif change == "greeting":
            text = f"{rng.choice(['Hi', 'Hey', 'Oh'])} {text}"
        elif change == "ending":
            text = f"{text} {rng.choice(['x', 'thx', 'lol', '🙂'])}"
        else:
            text = at_a_word(change)
    return text
