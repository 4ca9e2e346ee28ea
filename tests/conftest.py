import gc
import io
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections import defaultdict
from contextlib import closing, suppress
from copy import copy
from functools import cache
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the command does
os.environ.setdefault("OMP_NUM_THREADS", "1")  # two processes run the tests

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read at the first import of Triton
for name in [name for name in os.environ if name.startswith("HOLUE_")]:
    del os.environ[name]
# Many tests compare a worker's scores with a fit's. test_precision.py and the tutorial's test
# run at the default.
os.environ["HOLUE_PRECISION"] = "float"

from crowds import make_evaders
from galleries import Admin, Handle
from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.encoder import DEFAULT_BACKBONE, encoder
from holue.encoder.files import find_backbone
from holue.redis import connect
from holue.settings import Settings
from holue_gallery.errors import HolueError
from holue_gallery.storage.archive import export_gallery, import_gallery
from holue_gallery.storage.store import Store
from servers import apache_kafka, postgres_programs, postgresql
from streams import KafkaStream, RedisStream


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes the tests that need Kafka, and one those that encode the starter."""
    for item in items:
        if any(word in item.nodeid for word in ("starter", "readmes")):
            item.add_marker(pytest.mark.xdist_group("starter"))
        elif (
            "broker" in item.fixturenames or "[kafka" in item.name or "test_harness" in item.nodeid
        ):
            item.add_marker(pytest.mark.xdist_group("kafka"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with connect(None, tmp_path_factory.mktemp("home")) as client:
        yield client


@pytest.fixture
def redis(server, monkeypatch, tmp_path):
    """An empty Redis, which commands use too."""
    server.flushall()
    monkeypatch.setenv("HOLUE_REDIS_URL", f"unix://{server.get_connection_kwargs()['path']}")
    monkeypatch.chdir(tmp_path)
    return server


@pytest.fixture
def store(redis):
    return Store(redis)


@pytest.fixture(scope="session", autouse=True)
def _nothing_twice():
    """The model is real, but is loaded once, and a gallery's text is encoded once."""
    load, embed, known = encoder.load_backbone, TextEmbedder.embed, defaultdict(dict)
    default = None
    with suppress(HolueError):  # `make gpu` runs tests that need no model, with no network
        default = find_backbone(DEFAULT_BACKBONE)
    shared = cache(lambda: load(default, "cpu", "auto", "float"))

    def load_once(*arguments):
        is_usual = arguments == (default, "cpu", "auto", "float")
        return copy(shared()) if is_usual else load(*arguments)

    def embed_once(self, texts, view):
        if type(self) is not TextEmbedder:  # the evaluation's own cache is on trial
            return embed(self, texts, view)
        vectors = known[self.cache(view)]
        new = [text for text in texts if text not in vectors]
        vectors.update(zip(new, embed(self, new, view), strict=True))
        return (vectors[text] for text in texts)

    gc.freeze()  # or every full collection would walk all of torch's objects
    with (
        patch.object(encoder, "load_backbone", load_once),
        patch.object(TextEmbedder, "embed", embed_once),
    ):
        yield


@pytest.fixture(scope="session")
def embedder():
    return TextEmbedder(Settings())


@pytest.fixture
def admin(store, embedder):
    return Admin(store, embedder)


@pytest.fixture(scope="session")
def _abuse_export(server, embedder):
    server.flushall()
    export_gallery(Admin(Store(server), embedder).standard("abuse").gallery, file := io.BytesIO())
    server.flushall()
    return file


@pytest.fixture
def abuse(_abuse_export, admin, redis):
    """A gallery in which crypto_scam blocks and harassment flags."""
    return Handle(admin, import_gallery(redis, _abuse_export, None))


@pytest.fixture
def unaware(abuse):
    """That gallery with no class for scams."""
    abuse.edit(lambda old: old.remove_classes(["crypto_scam"]), force=True)
    return abuse


@pytest.fixture(scope="session")
def _starter_export(server, embedder):
    server.flushall()
    store, file = Store(server), io.BytesIO()
    export_gallery(GalleryEdits(store, lambda: embedder, "abuse").create({"starter": True}), file)
    server.flushall()
    return file


@pytest.fixture
def started(_starter_export, redis, embedder):
    return Handle(Admin(Store(redis), embedder), import_gallery(redis, _starter_export, None))


@pytest.fixture(scope="session")
def _evaders_export(server, embedder):
    server.flushall()
    export_gallery(make_evaders(Store(server), embedder), file := io.BytesIO())
    server.flushall()
    return file


@pytest.fixture
def evaders(_evaders_export, admin, redis):
    """An author gallery, whose classes are the `HABITS` and block."""
    return Handle(admin, import_gallery(redis, _evaders_export, None))


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if not (shutil.which("java") and shutil.which("mvn")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the Kafka tests need Java 17 and Maven")
    with apache_kafka(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("these tests of the records need PostgreSQL: apt-get install postgresql")
    with postgresql("-F") as running:
        yield running


@pytest.fixture
def on_postgres(postgres, prefix, monkeypatch):
    monkeypatch.setenv("HOLUE_DATABASE_URL", postgres.create(prefix))


@pytest.fixture
def on_sqlite(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLUE_DATABASE_URL", f"sqlite:///{tmp_path}/records.sqlite")


@pytest.fixture(params=["on_postgres", "on_sqlite"])
def on_each_database(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def holue(redis, capsys, monkeypatch):
    """Runs the command in this process, and gives its standard output and error."""
    from holue.cli import main

    def run(*args, status=0):
        monkeypatch.setattr(sys, "argv", ["holue", *map(str, args)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        code = ended.value.code
        assert (1 if isinstance(code, str) else code) == status, (code, out, err)
        return subprocess.CompletedProcess(args, status, out, f"{err}{code or ''}")

    run.json = lambda *args: json.loads(run(*args, "--json").stdout)
    return run


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        path = Path(tmp_path, name)
        rows = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        path.write_text("".join(f"{row}\n" for row in rows))
        return path

    return write


@pytest.fixture
def kafka(broker, redis, prefix):
    with closing(KafkaStream(redis, prefix, broker.address)) as stream:
        yield stream


@pytest.fixture
def redis_stream(redis, prefix):
    return RedisStream(redis, prefix)


@pytest.fixture(params=["kafka", "redis_stream"])
def stream(request):
    stream = request.getfixturevalue(request.param)
    stream.create()
    return stream
