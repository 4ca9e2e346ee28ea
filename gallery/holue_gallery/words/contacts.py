"""The ways to reach or pay someone that a text gives: what a near-copy can change for free."""

import regex

LEAST_DIGITS = 4  # of a number that could be dialled: a short code has as many
NAME_WITHIN = 4  # words after a service's name, in which a handle needs no @

_ADDRESS = regex.compile(
    r"://|www\.|@\w"  # a link, an e-mail address or a handle
    r"|[\w-]\.\p{L}{2}"  # a host
    r"|\d\.\d{1,3}\.\d{1,3}\.\d"  # a numeric one
    r"|[$£]\p{L}|^/?[ru]/\w|\w_\w|\w#\d"  # a cashtag, or another kind of handle
)
# A wallet, an account's number, or a name with digits in it. "2nd" and "10am" are shorter.
_CODE = regex.compile(r"[a-z\d]{25}|^(?=.*[a-z])(?=.*\d).{5}")
_NUMBER = regex.compile(r"\d[\d\W_]*")
_SERVICE = regex.compile(
    r"(?:telegram|tg|whatsapp|signal|viber|wechat|kik|skype|discord|snap(?:chat)?|ig|insta(?:gram)?"
    r"|tiktok|facebook|fb|twitter|onlyfans|wickr|threema|cashapp|venmo|paypal|zelle)\b"
)
_SCHEME = regex.compile(r"^(?:https?://|mailto:)?(?:www\.)?", regex.IGNORECASE)
_PUNCTUATION = ".,;:!?()[]{}<>\"'‘’“”*/"


def contacts(plain: str) -> set[str]:
    """Its links, addresses, handles, wallets and phone numbers, however they are punctuated."""
    found, prose, named_until = set[str](), [], -1
    for number, typed in enumerate(plain.split()):
        word = typed.strip(_PUNCTUATION)
        folded = word.casefold()
        if _SERVICE.match(folded):
            named_until = number + NAME_WITHIN
        if _SERVICE.fullmatch(folded):
            continue
        if _ADDRESS.search(folded):
            host, _, path = _SCHEME.sub("", word).partition("/")
            found.add(f"{host.casefold()}/{path}")  # a path's letter case counts
            continue
        prose.append(typed)
        if _CODE.search(folded) or number <= named_until:
            found.add(folded)
    numbers = ("".join(filter(str.isdecimal, run)) for run in _NUMBER.findall(" ".join(prose)))
    return found | {digits for digits in numbers if len(digits) >= LEAST_DIGITS}
