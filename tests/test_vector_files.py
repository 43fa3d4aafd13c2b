"""word2vec text and binary, GloVe text, and vectors in `.fv` files."""

import bz2
import errno
import gzip
import io
import lzma
import mmap
import os
import pickle
import struct
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import fastvec as fv
from fastvec.formats import registry, rows
from fastvec.formats.config import LoadConfig
from tests.peer import inputs, load_recording
from tests.peer.reference import parse_word2vec

FIXTURES = Path(__file__).parent / "fixtures"
WORDS, MATRIX = ["the", "naïve", "7"], np.array([[1, 0.5], [-2.25, 0], [3, 4]], np.float32)
LINES = "the 1 0.5\nnaïve -2.25 0\n7 3 4\n".encode()
TEXT = b"3 2\n" + LINES
FASTTEXT_ARGUMENTS = struct.pack("<12id", 10, 5, 5, 5, 5, 1, 2, 2, 1000, 3, 6, 100, 1e-4)


def encode_binary(words=WORDS, end=b"", header=b"3 2\n"):
    pairs = zip(words, MATRIX, strict=True)
    return header + b"".join(os.fsencode(word) + b" " + row.tobytes() + end for word, row in pairs)


def create_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def load_bytes(data, **options):
    return fv.load_vectors(io.BytesIO(data), **options)


def save_bytes(vectors, format):
    stream = io.BytesIO()
    vectors.save(stream, format)
    return stream.getvalue()


def assert_table(vectors, words=WORDS, matrix=MATRIX):
    assert vectors.words == words
    assert vectors.matrix.shape == matrix.shape
    assert vectors.matrix.tobytes() == matrix.tobytes()


@pytest.mark.parametrize("name", inputs.make_vector_files())
@pytest.mark.filterwarnings("ignore::fastvec.FastvecWarning")
def test_files_load_as_in_gensim(name):
    content, options = inputs.make_vector_files()[name]
    words, matrix = parse_word2vec(content, **options)
    assert [words, inputs.compute_digest(matrix)] == load_recording("vector_files")[name]
    assert_table(load_bytes(content, errors="replace"), words, matrix)


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["v.txt", "v.vec.gz", "v.bin", "v.BIN.bz2", "glove"])
def test_floats_round_trip_exactly(tmp_path, name):
    random_values = (
        np.random.default_rng(0).integers(2**32, size=30_000, dtype=np.uint32).view(np.float32)
    )
    edges = np.float32([*2.0 ** np.arange(-149, 128), *10.0 ** np.arange(-45, 39), 0, -0.0])
    values = np.r_[edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), random_values]
    matrix = values[np.isfinite(values)][:30_000].reshape(-1, 10)
    words = [f"é\u00a0{row}" for row in range(len(matrix))]
    fv.Vectors(words, matrix).save(tmp_path / name, "glove" if name == "glove" else None)
    assert_table(fv.load_vectors(tmp_path / name), words, matrix)
    open_file = {".gz": gzip.open, ".bz2": bz2.open}.get(Path(name).suffix, open)
    with open_file(tmp_path / name, "rb") as stream:
        parsed = parse_word2vec(stream.read(), "bin" in name.lower(), no_header=name == "glove")
    assert_table(fv.Vectors(*parsed), words, matrix)


def test_text_has_minimal_digits():
    vectors = fv.Vectors(["a"], [[0.1, -1, 0, 1500, 1e-20, 2.5e20, 0.001234]])
    assert save_bytes(vectors, "text") == b"1 7\na 0.1 -1 0 1500 1e-20 25e+19 0.001234\n"


@given(
    arrays("f", array_shapes(min_dims=2, max_dims=2), elements=st.floats(-9, 9, width=32)),
    st.text(st.characters(codec="utf-8", exclude_characters=" \t\r\n")),
    st.sampled_from(["text", "binary"]),
)
def test_small_tables_are_detected_and_round_trip(matrix, stem, format):
    words = [f"{row}{stem}" for row in range(len(matrix))]
    assert_table(load_bytes(save_bytes(fv.Vectors(words, matrix), format)), words, matrix)


@given(
    st.lists(st.from_regex(r"\A[-+]?[0-9]{1,25}(\.[0-9]{0,25})?([eE][-+]?[0-9])?\Z"), min_size=1)
)
def test_numbers_parse_as_in_python(numbers):
    numbers += ["16777217", "1.00000005960464477539063", ".5", "1e-999"]  # two lie between floats
    expected = np.array([[float(number) for number in numbers]], np.float32)
    assert_table(load_bytes(f"a {' '.join(numbers)}\n".encode()), ["a"], expected)


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        LINES,
        TEXT.replace(b"\n", b" \n"),
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b"\n", b"\n\n"),
        TEXT.replace(b" ", b"\t"),
        TEXT.replace(b" ", b"  "),
        b"\xef\xbb\xbf\n" + TEXT,
        TEXT[:-1],
        encode_binary(),
        encode_binary(end=b"\n"),
        gzip.compress(encode_binary()),
        bz2.compress(TEXT),
        lzma.compress(LINES),
        create_zip(
            {"meta.json": "{}", "README": "", "model.txt": TEXT, "model.bin": encode_binary()}
        ),
        create_zip({"wiki.vec": TEXT, "wiki.bin": struct.pack("<2i", 793712314, 12) + bytes(99)}),
        create_zip({"README.txt": "", "v.txt": TEXT, "__MACOSX/._v.txt": ""}),
    ],
    ids=range(17),
)
@pytest.mark.parametrize("block_bytes", [5, 4096])
@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore:.*no line break")
def test_equivalent_layouts_load_equally(tmp_path, monkeypatch, data, block_bytes):
    monkeypatch.setattr(rows, "BLOCK_BYTES", block_bytes)
    assert_table(load_bytes(data))
    assert_table(load_bytes(data, limit=2), WORDS[:2], MATRIX[:2])
    assert_table(load_bytes(data, words=[7, "the", "absent"]), WORDS[::2], MATRIX[::2])
    assert_table(load_bytes(data, limit=0), [], MATRIX[:0])
    for name in ("vectors", {b"PK": "v.zip", b"\x1f\x8b": "v.gz"}.get(data[:2], "v.bin")):
        (tmp_path / name).write_bytes(data)
        assert_table(fv.load_vectors(tmp_path / name))


def test_load_from_pipe():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(TEXT))
    os.close(writing)
    with open(reading, "rb", buffering=0) as stream:
        assert_table(fv.load_vectors(stream))


def test_zip_with_several_tables_requires_member(tmp_path):
    path = tmp_path / "glove.zip"
    path.write_bytes(create_zip({"g.1d.txt": "a 1\n", "g.2d.txt": LINES}))
    with pytest.raises(fv.InputError, match=r"g\.1d\.txt, g\.2d\.txt; select one"):
        fv.load_vectors(path)
    assert_table(fv.load_vectors(path, member="g.2d.txt"))
    assert fv.load_vectors(path, member="g.1d.txt", format="glove")["a"].tolist() == [1]


def test_unusual_and_duplicate_keys():
    words = [". . .", "a\u00a0b", "\x85", "at a@b.c", "windows 7", "last"]
    lines = [f"{word} {row}.0 1.5\n" for row, word in enumerate([*words, ". . .", "last"])]
    with pytest.warns(fv.FastvecWarning, match=r"repeats 2 word\(s\), such as '\. \. \.'"):
        vectors = load_bytes("".join(lines).encode())
    assert vectors.words == words
    assert vectors.matrix[:, 0].tolist() == list(range(6))


def test_undecodable_keys_raise_by_default():
    data = encode_binary([b"caf\xc3", b"b", b"c"])
    with pytest.warns(fv.FastvecWarning, match="not valid utf-8"):
        assert load_bytes(data, errors="replace").words[0] == "caf\ufffd"
    with pytest.raises(fv.DecodingError, match=r"row 1.*encoding=.*errors="):
        load_bytes(data)
    assert load_bytes(data, encoding="latin-1").words[0] == "cafÃ"
    with pytest.raises(fv.InputError, match="row 1"):
        load_bytes(data, errors="strict")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"3 2\n", "line 1: the header declares 3 rows"),
        (b"4 2\n" + LINES, "ends after row 3"),
        (b"2 2\n" + LINES, "more follow"),
        (b"3 3\n" + LINES, "line 2: expected a word and 3 numbers, but found 2"),
        (b"3 1\n" + LINES, "line 2: expected a word and 1 numbers, but found 2"),
        (b"3 0\n" + LINES, "line 1: the dimension"),
        (b"3 1000000000000\n" + LINES, "line 1: the dimension"),
        (b"1000000000000 300\n" + LINES, "line 1: header row count 1,000,000,000,000"),
        (b"10000000 2\n" + LINES, "ends after row 3"),
        (b"1000000000 60000\n" + LINES, "line 1: the header's .* needs"),
        (TEXT[:-3], "line 4: .* found 1"),
        (TEXT.replace(b"0.5", b"0,5"), "line 2: .* '0,5' is not a number"),
        (TEXT.replace(b"-2.25", b"-2-25"), "line 3: .* '-2-25' is not a number"),
        (TEXT.replace(b"-2.25", b"nan"), "line 3: NaN"),
        (TEXT.replace(b"-2.25", b"1e39"), "line 3: .* too large"),
        (LINES + b"a 0.1 0.2 b 0.3 0.4\n", "line 4"),
        (encode_binary()[:-1], "row 3: .* truncated"),
        (encode_binary(header=b"3 3\n"), "row"),
        (encode_binary(header=b"2 2\n"), "more follow"),
        (gzip.compress(TEXT)[:-9], "corrupt or truncated"),
        (create_zip({"v.txt": TEXT})[:-30], "corrupt or truncated"),
        (b"<!DOCTYPE html>\n<html>", "line 1: expected a header"),
        (TEXT.replace(b"\n", b"\r"), "line 1: .* carriage return"),
        (b"2 2\na 1 2\nitem 11\t0.5\n", "line 3: .* found 1"),
        (b"love sex 6.77\n", "line 1: expected a header"),
        (TEXT.decode().encode("utf-16"), "UTF-16"),
        (pickle.dumps(MATRIX), "pickle.*save_word2vec_format"),
        (FASTTEXT_ARGUMENTS + struct.pack("<3iq", 9, 9, 0, 99) + bytes(20), "fastText model"),
        (struct.pack("<2i", 793712314, 11) + FASTTEXT_ARGUMENTS + bytes(20), "fastText"),
        (bytes(100), "expected a header.*binary data"),
        ((FIXTURES / "vectors-v1.fv").read_bytes()[:-40], "corrupt or truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_located_in_bounded_memory(tmp_path, data, message):
    load_bytes(TEXT)  # compiles
    (tmp_path / "invalid").write_bytes(data)
    tracemalloc.start()
    with pytest.raises(fv.FastvecError, match=f"{tmp_path}/invalid.*{message}"):
        fv.load_vectors(tmp_path / "invalid")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore::fastvec.FastvecWarning")
@given(st.sampled_from([TEXT, LINES, encode_binary()]), st.integers(0, 40), st.binary(max_size=4))
def test_corruption_gives_error_or_finite_vectors(data, offset, noise):
    try:
        assert np.isfinite(load_bytes(data[:offset] + noise + data[offset + 2 :]).matrix).all()
    except fv.InputError as error:
        assert "the stream" in str(error)


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("v.bin", ["new york", "b", "c"], r"'new york'; save as \.fv"),
        ("v.txt", ["a\nb", "b", "c"], r"save as \.fv"),
        ("v.txt", ["", "b", "c"], r"save as \.fv"),
        ("v.txt", ["\ud800", "b", "c"], r"save as \.fv"),
        ("v.txt", [1, "1", "c"], r"save as \.fv"),
        ("v.model", WORDS, "cannot infer the format"),
        ("v.fv.gz", WORDS, "uncompressed"),
    ],
)
def test_unrepresentable_output_is_refused(tmp_path, name, words, message):
    with pytest.raises(fv.InputError, match=message):
        fv.Vectors(words, MATRIX).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["v.txt", "v.bin.zip", "v.fv"])
def test_failed_save_keeps_previous_file(tmp_path, monkeypatch, name):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    fv.Vectors(WORDS, MATRIX).save(tmp_path / name)
    with pytest.raises(fv.InputError, match="'the' contains NaN"):
        fv.Vectors(WORDS, MATRIX * np.nan).save(tmp_path / name)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        fv.Vectors(WORDS, MATRIX + 1).save(tmp_path / name)
    assert_table(fv.load_vectors(tmp_path / name))
    assert os.listdir(tmp_path) == [name]


def test_version_1_files_open():
    words, matrix = (
        ["king", "new york", 7, "naïve\n"],
        np.arange(12, dtype="f").reshape(4, 3) / 4 - 1,
    )
    model = fv.load_model(FIXTURES / "model-v1.fv")
    for vectors in (
        model.vectors,
        *(fv.load_vectors(FIXTURES / f"{k}-v1.fv") for k in ("vectors", "model")),
    ):
        assert_table(vectors, words, matrix)
        assert vectors.counts.tolist() == [40, 30, 20, 10]
    assert_table(model.context_vectors, words, matrix[::-1] * 2)
    assert model.settings == {"algorithm": "skipgram", "dim": 3, "window": 5, "seed": 1}
    assert model.losses == [2.5, 1.25]


def test_fv_is_mapped_filtered_and_replaceable(tmp_path):
    path, words = tmp_path / "v.fv", ["a b", 7, "7"]
    fv.Vectors(words, MATRIX, [3, 2, 1]).save(path)
    vectors = fv.load_vectors(path)
    base = vectors.matrix
    while isinstance(base, np.ndarray):
        base = base.base
    assert isinstance(base.obj, mmap.mmap)
    assert not vectors.matrix.flags.writeable
    vectors.save(path)
    assert_table(vectors, words)
    subset = fv.load_vectors(path, limit=2, words=[7, "7"])
    assert_table(subset, [7], MATRIX[1:2])
    assert subset.counts.tolist() == [2]


def test_glove_model_loads_as_matrix_sum(tmp_path):
    tables = fv.Vectors(WORDS, MATRIX), fv.Vectors(WORDS, MATRIX * 2)
    fv.Model(*tables, {"algorithm": "glove"}).save(tmp_path / "m.fv")
    assert_table(fv.load_vectors(tmp_path / "m.fv"), WORDS, MATRIX * 3)


def test_truncated_keys_are_repaired_and_stay_distinct():
    prefix = "ありがと".encode()
    data = encode_binary([prefix + b"\xe3", prefix + b"\xe3\x81", b"a" * 97 + b"\xc3"])
    with pytest.warns(fv.FastvecWarning, match="3 key"):
        assert_table(
            load_bytes(data), ["ありがと\ufffd", "ありがと\\xe3\\x81", "a" * 97 + "\ufffd"]
        )
    with pytest.raises(fv.DecodingError):
        load_bytes(data, errors="strict")


def test_lossy_decoding_loses_no_row():
    data = encode_binary([b"f\xfcr", b"f\xe4r", b"fr"])
    with pytest.warns(fv.FastvecWarning):
        assert_table(load_bytes(data, errors="ignore"), ["f\\xfcr", "f\\xe4r", "fr"])


@pytest.mark.parametrize("key", ["\t", "", " ", "\x0c", '"', ","])
def test_blank_and_punctuation_keys_are_preserved(key):
    data = TEXT.replace("naïve".encode(), key.encode())
    assert_table(load_bytes(data), ["the", key, "7"])
    assert_table(load_bytes(data[4:]), ["the", key, "7"])


@pytest.mark.parametrize("terminator", [b"", b"\n"])
@pytest.mark.parametrize("key", [b"New York", b"a b", b"Los Angeles", b"to the", "é à".encode()])
@pytest.mark.parametrize("block_bytes", [7, 4096])
def test_binary_key_with_space_is_refused(monkeypatch, terminator, key, block_bytes):
    monkeypatch.setattr(rows, "BLOCK_BYTES", block_bytes)
    for seed in range(30):
        matrix, keys = np.random.default_rng(seed).normal(size=(3, 20)), [b"tea", b"cup", b"rain"]
        keys[seed % 3] = key
        pairs = zip(keys, matrix.astype("<f4"), strict=True)
        data = b"3 20\n" + b"".join(k + b" " + row.tobytes() + terminator for k, row in pairs)
        with pytest.raises(fv.FormatError, match=f"row {seed % 3 + 1}: .*contains a space"):
            load_bytes(data, encoding="latin-1", limit=seed % 3 + 1)


@pytest.mark.parametrize("terminator", [b"", b"\n"])
@pytest.mark.parametrize("key", [b"New York", b"vitamin C", b"to the", b"San Luis Obispo"])
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_binary_key_with_space_is_refused_before_a_short_vector(terminator, key, dim):
    for seed in range(12):
        matrix, keys = np.random.default_rng(seed).normal(size=(3, dim)), [b"tea", b"cup", b"rain"]
        keys[seed % 3] = key
        pairs = zip(keys, matrix.astype("<f4"), strict=True)
        body = b"".join(k + b" " + row.tobytes() + terminator for k, row in pairs)
        for limit in (None, seed % 3 + 1):
            with pytest.raises(fv.FormatError, match="contains a space"):
                load_bytes(b"3 %d\n" % dim + body, limit=limit)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_short_binary_vectors_that_resemble_keys_are_read(dim):
    words = [f"{prefix}{index}" for prefix in ("", "w", "A", "é") for index in range(10_000)]
    matrix = np.random.default_rng(0).normal(size=(len(words), dim)).astype("<f4")
    body = b"".join(w.encode() + b" " + r.tobytes() for w, r in zip(words, matrix, strict=True))
    assert_table(load_bytes(b"%d %d\n" % matrix.shape + body), words, matrix)


@pytest.mark.parametrize("next_words", [[], ["a\xa0b"], ["a\u200cb"], ["a\xadb"], ["\ue000"]])
@pytest.mark.parametrize("block_bytes", [7, 4096])
def test_binary_vector_that_starts_with_a_space_is_read(monkeypatch, next_words, block_bytes):
    """The second row also has plausible values when read from its second byte."""
    monkeypatch.setattr(rows, "BLOCK_BYTES", block_bytes)
    words = ["tea", "cup", *next_words]
    matrix = np.ones((len(words), 2), "<f4")
    matrix[1] = np.frombuffer(b" \x00\x80\x3f\x3f\x00\x80\x3f", "<f4")
    body = b"".join(w.encode() + b" " + r.tobytes() for w, r in zip(words, matrix, strict=True))
    assert_table(load_bytes(b"%d %d\n" % matrix.shape + body), words, matrix)


def test_binary_keys_may_contain_control_bytes():
    words = [f"\x01{index}" for index in range(200)]
    matrix = np.random.default_rng(0).normal(size=(200, 4)).astype("<f4")
    body = b"".join(w.encode() + b" " + r.tobytes() for w, r in zip(words, matrix, strict=True))
    assert_table(load_bytes(b"200 4\n" + body), words, matrix)


def test_text_is_not_read_as_binary():
    with pytest.raises(fv.FormatError, match="text format"):
        load_bytes(TEXT, format="binary", limit=1)


def test_rows_after_the_declared_count():
    assert load_bytes(TEXT + b"<unk> 5 6\n")["<unk>"].tolist() == [5, 6]
    with pytest.warns(fv.FastvecWarning, match="more follow"):
        stream = io.BytesIO(b"2 2\n" + LINES)
        assert (
            registry.read_vectors(stream, LoadConfig(), ignore_extra_rows=True)["words"]
            == WORDS[:2]
        )


@pytest.mark.parametrize("data", [TEXT[:-3], TEXT[:-6], encode_binary()[:-1]])
def test_truncation_has_its_own_type(data):
    with pytest.raises(fv.TruncatedFileError), warnings.catch_warnings(action="ignore"):
        load_bytes(data)


def test_float64_text_round_trips():
    matrix = np.random.default_rng(0).normal(size=(3, 2))
    registry.write_vectors(stream := io.BytesIO(), "text", ["a", "b", "c"], matrix)
    data = io.BytesIO(stream.getvalue().replace(b"\nb", b"\nb b"))
    np.testing.assert_array_equal(
        registry.read_vectors(data, LoadConfig(), dtype=np.float64)["matrix"], matrix
    )


def test_rows_are_appended_under_one_header(tmp_path):
    path = tmp_path / "v.bin"
    registry.write_vectors(path, "binary", WORDS[:1], MATRIX[:1], header_rows=3)
    registry.write_vectors(path, "binary", WORDS[1:], MATRIX[1:], header_rows=None, append=True)
    assert_table(fv.load_vectors(path))


def test_subword_vectors_round_trip_and_filter(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(13, 2))
    original = fv.SubwordVectors(
        WORDS, matrix, min_n=2, max_n=3, bucket_count=10, tokenization={"prose": True}
    )
    original.save(tmp_path / "v.fv")
    loaded = fv.load_vectors(tmp_path / "v.fv", words=["naïve"])
    loaded.refresh()
    assert (loaded.words, loaded.tokenization) == (["naïve"], {"prose": True})
    np.testing.assert_array_equal(loaded[["naïve", "unseen"]], original[["naïve", "unseen"]])
    for name in ("v.bin", "v.bin.gz"):
        original.save(tmp_path / name)
        unseen_vector = fv.load_vectors(tmp_path / name)["unseen"]
        np.testing.assert_allclose(unseen_vector, original["unseen"], atol=1e-6)
    original.save(tmp_path / "v.bin", "binary")
    assert (fv.load_vectors(tmp_path / "v.bin", format="binary").matrix == original.matrix).all()
