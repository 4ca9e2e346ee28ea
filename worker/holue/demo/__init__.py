"""The demo, and its sample posts. A language model wrote and labelled them; none is real."""

from importlib.resources import files


def sample_posts(name: str) -> list[str]:
    return files(__name__).joinpath("posts", f"{name}.txt").read_text("utf-8").splitlines()
