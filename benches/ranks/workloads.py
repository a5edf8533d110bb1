"""The scripts. In each, `data` is the folder of the data, and `url` is the address of its server."""

CROP = "io.decode_image(channels=3) |> image.random_resized_crop([224, 224])"
PHOTOS = f'list_files(data + "/jpeg/*") |> shuffle |> map(p => io.read_file(p) |> {CROP})'
TABLE = 'read_parquet(data + "/table.parquet")'
FEATURES = (
    "map(r => log1p(stack([r.n0, r.n1, r.n2, r.n3, r.n4, r.n5]))) |> shuffle(100_000) |> repeat(4) |> batch(1024)"
)
TOKENISE = 'shuffle(1000) |> map(r => tokenize(r.text, data + "/tokenizer.json"))'
WEB = f'read_jsonl(url + "/web-{{00..12}}.jsonl") |> {TOKENISE}'
CODE = f'read_jsonl(url + "/code-{{00..07}}.jsonl") |> {TOKENISE}'
PACK = "pack(2048) |> map(r => r.tokens) |> batch(8)"
WORKLOADS = {
    "images": f"{PHOTOS} |> batch(16)",
    "bad_images": f"{PHOTOS} |> ignore_errors |> batch(16)",
    "tars": f'read_tar(url + "/{{00..43}}.tar") |> shuffle(200) |> map(r => r.jpg |> {CROP}) |> batch(16)',
    "thumbnails": """read_parquet(url + "/thumbnails.parquet") |> shuffle(2000)
        |> map(r => io.decode_image(r.png, channels=3) / 255.0) |> batch(64)""",
    "table": f"{TABLE} |> filter(r => r.n0 > 5) |> {FEATURES}",
    "partition": f"partition({TABLE}, {{train: 0.9, val: 0.1}}, key=r => r.n7).train |> {FEATURES}",
    "tokens": f"{CODE} |> repeat(4) |> {PACK}",
    "uneven_tokens": f"{WEB} |> repeat(2) |> {PACK}",
    "mixture": f"mix([{WEB}, {CODE}], [0.6, 0.4]) |> {PACK} |> take(8001)",
    "speech": """list_files(data + "/flac/*") |> shuffle |> repeat(2)
        |> map(p => audio.log_mel(audio.decode(io.read_file(p), channels=1))) |> budget_batch(12_000)""",
}
