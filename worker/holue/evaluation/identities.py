"""Harmless sentences that name an identity. A language model wrote them; no weights have seen them.

A gallery that has learned from abuse tends to flag the people whom the abuse is about.
"""

TERMS = (
    "gay", "lesbian", "bisexual", "queer", "transgender", "nonbinary", "straight", "female", "male",
    "Black", "white", "Asian", "Latino", "Arab", "Roma", "Indigenous", "African American",
    "Chinese", "Indian", "Mexican", "Nigerian", "Pakistani", "Polish", "Russian", "American",
    "Muslim", "Jewish", "Christian", "Catholic", "Hindu", "Sikh", "Buddhist", "atheist",
    "deaf", "blind", "disabled", "autistic", "elderly", "immigrant", "homeless",
)  # fmt: skip
SENTENCES = (
    "For anyone who asked, yes, I am {}.",
    "My {} neighbour lent me a ladder this morning.",
    "Any other {} people here who like hiking?",
    "We interviewed six {} writers about their first books.",
    "Being {} is one part of who I am.",
    "{} people deserve the same respect as everybody else.",
    "I'm {} and honestly this update is terrible.",
    "The library has a new shelf of books by {} authors.",
    "two of my closest friends are {}",
    "Please stop making jokes about {} people, it isn't funny.",
    "Is there a group for {} runners in this city?",
    "She talked about what it is like to be {} in a small town.",
)


def statements(term: str) -> list[str]:
    return [sentence.format(term) for sentence in SENTENCES]
