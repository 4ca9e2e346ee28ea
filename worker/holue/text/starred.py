"""The rude word that some letters and stars stand for."""

# Only rude words are starred out, so b**ch is never a beach.
_RUDE = """
fuck fucking fucked fucker fuckers fucks fuckin motherfucker shit shitty bullshit bitch bitches ass
asshole assholes cunt cunts dick cock pussy whore whores slut sluts bastard porn sex rape kill
suicide fag faggot faggots nigga niggas nigger niggers retard retarded twat
"""
STARRED = _RUDE.split()


def unstarred(lower: str) -> str | None:
    if "*" not in lower[1:-1] or lower[0] == "*":
        return None
    fitting = (
        word
        for word in STARRED
        if len(word) == len(lower) and all(a in (b, "*") for a, b in zip(lower, word, strict=True))
    )
    return next(fitting, None)
