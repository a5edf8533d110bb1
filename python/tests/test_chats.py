"""Chats in the layouts that data sets have, and models in the files that transformers saves."""

import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import tfpipe

SPECIALS = ["<|begin|>", "<|over|>", "<|done|>", "<|halt|>", "<|asks|>", "<|answers|>", "<|found|>", "<|photo|>"]
CALLS = "{% for c in m.tool_calls %}{{ c.function.name }}({{ c.function.arguments | tojson }}){% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|begin|>assistant\n{% endif %}"


def template(body="{{ m.content }}" + CALLS, before="", after=PROMPT):
    return before + "{% for m in messages %}<|begin|>{{ m.role }}\n" + body + "<|over|>{% endfor %}" + after


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def calling(arguments, name="rain"):
    return assistant(None, tool_calls=[{"type": "function", "function": {"name": name, "arguments": arguments}}])


class Model:
    """A tokenizer of single bytes, in a folder."""

    def __init__(self, folder, chat_template=None, **options):
        letters = sorted(pre_tokenizers.ByteLevel.alphabet())
        own = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
        own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        own.decoder = decoders.ByteLevel()
        own.add_special_tokens(SPECIALS)
        options = {"eos_token": "<|over|>", "chat_template": chat_template or template()} | options
        self.reference = PreTrainedTokenizerFast(tokenizer_object=own, **options)
        self.reference.save_pretrained(folder)
        self.folder = folder

    def shown(self, chat):
        """The text, with [ and ] around what is trained on, and short names for the usual headings."""
        if "chosen" in chat:
            return {side: self.shown(own) for side, own in chat.items()}
        edges = np.flatnonzero(np.diff(chat["mask"], prepend=False, append=False))
        pieces = [self.reference.decode(piece) for piece in np.split(chat["ids"], edges)]
        text = "".join(f"[{piece}]" if number % 2 else piece for number, piece in enumerate(pieces))
        for role in ("system", "user", "assistant", "tool"):
            text = text.replace(f"<|begin|>{role}\n", f"{role[0].upper()}:")
        return text.replace("<|over|>", ".")

    def chats(self, *records, options="", parquet=False):
        path = self.folder / ("chats.parquet" if parquet else "chats.jsonl")
        if parquet:
            pq.write_table(records[0] if isinstance(records[0], pa.Table) else pa.Table.from_pylist(records), path)
        else:
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
        code = f'read_{path.suffix[1:]}("{path}") |> map(r => tokenize_chat(r, "{self.folder}"{options}))'
        return [self.shown(chat) for chat in tfpipe.eval(code)]

    def chat(self, *messages, options=""):
        return self.chats({"messages": messages}, options=options)[0]


def warned(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return work(), "\n".join(str(warning.message) for warning in caught)


HI, HELLO, WHY, SO = user("Hi"), assistant("Hello"), user("Why"), assistant("So")
SHAREGPT = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
GREETING = "U:Hi.A:[Hello.]"
PAIR = {"chosen": GREETING, "rejected": "U:Hi.A:[So.]"}
LAYOUTS = {
    "JSON text": ({"messages": json.dumps([HI, HELLO])}, GREETING),
    "JSON texts": ({"messages": [json.dumps(HI), json.dumps(HELLO)]}, GREETING),
    "columns": ({"messages": {"role": ["User", "ASSISTANT"], "content": ["Hi", "Hello"]}}, GREETING),
    "ShareGPT": ({"conversations": SHAREGPT, "system": "Be", "tools": ""}, "S:Be." + GREETING),
    "Alpaca": ({"instruction": "Hi", "input": "", "output": "Hello"}, GREETING),
    "Alpaca, whole": (
        {"instruction": "Add", "input": "1 2", "output": "3", "history": [["Hi", "Hello"]]},
        GREETING + "U:Add\n1 2.A:[3.]",
    ),
    "a completion": ({"prompt": [HI, HELLO, WHY], "completion": [SO]}, "U:Hi.A:Hello.U:Why.A:[So.]"),
    "messages as the prompt": ({"messages": [HI], "completion": "Hello"}, GREETING),
    "two layouts": ({"messages": [HI, HELLO], "prompt": "Hi", "completion": "Hello"}, GREETING),
    "two lists": ({"messages": [HI, HELLO], "conversations": SHAREGPT}, GREETING),
    "Alpaca beside messages": ({"messages": [HI, HELLO], "instruction": "Hi", "output": "Hello"}, GREETING),
    "a pair beside messages": ({"messages": [HI, HELLO], "chosen": "Hello", "rejected": "So"}, PAIR),
    "a pair of whole chats": (
        {"prompt": "Hi", "messages": [HI, HELLO], "chosen": [HI, HELLO], "rejected": [HI, SO]},
        PAIR,
    ),
    "another role": ({"messages": [{"role": "game", "content": "Hi"}, HELLO]}, "<|begin|>game\nHi.A:[Hello.]"),
    "arguments as text": ({"messages": [HI, calling('{"km":2}')]}, 'U:Hi.A:[rain({"km": 2}).]'),
    "calls as text": (
        {"messages": [HI, assistant("", tool_calls=json.dumps([{"name": "rain", "arguments": {}}]))]},
        "U:Hi.A:[rain({}).]",
    ),
    "ShareGPT's tools": (
        {
            "conversations": [
                SHAREGPT[0],
                {"from": "function_call", "value": '[{"name": "a", "arguments": {}}, {"name": "b", "arguments": {}}]'},
                {"from": "observation", "value": "4"},
                SHAREGPT[1],
            ]
        },
        "U:Hi.A:[a({})b({}).]T:4.A:[Hello.]",
    ),
    "an answer that is JSON": (
        {"prompt": "Hi", "completion": json.dumps([WHY, SO])},
        f"U:Hi.A:[{json.dumps([WHY, SO])}.]",
    ),
    "a prompt and its answer as JSON": ({"prompt": json.dumps([HI]), "completion": json.dumps([HELLO])}, GREETING),
    "an answer that is a number": ({"instruction": "Hi", "output": 4}, "U:Hi.A:[4.]"),
    "a pair with a question": ({"question": "Hi", "chosen": "Hello", "rejected": "So"}, PAIR),
    "messages after a prompt": ({"prompt": "Hi", "messages": [HELLO]}, GREETING),
    "a greeting before the prompt": ({"prompt": "Hi", "messages": [SO, HI, HELLO]}, "A:[So.]" + GREETING),
    "a completion that begins with the user": (
        {"prompt": [HI, HELLO], "completion": [WHY, SO]},
        "U:Hi.A:Hello.U:Why.A:[So.]",
    ),
    "text under other keys": (
        {"messages": [{"role": "user", "parts": [{"text": "Hi"}]}, {"role": "model", "refusal": "Hello"}]},
        GREETING,
    ),
    "arguments under other keys": (
        {"messages": [HI, assistant("", tool_calls=[{"name": "a", "args": {"km": 2}}, {"name": "b"}])]},
        'U:Hi.A:[a({"km": 2})b({}).]',
    ),
    "Anthropic's blocks": (
        {
            "messages": [
                user([{"type": "text", "text": "Hi"}]),
                assistant([{"type": "text", "text": "So"}, {"type": "tool_use", "name": "a", "input": {"km": 2}}]),
                user([{"type": "tool_result", "tool_use_id": "1", "content": "4"}]),
            ]
        },
        'U:Hi.A:[Soa({"km": 2}).]T:4.',
    ),
    "parts beside text": ({"messages": [user([{"type": "text", "text": "Hi"}]), HELLO]}, GREETING),
}


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, parquet):
    record, right = LAYOUTS[layout]
    if parquet and layout == "parts beside text":
        texts = pa.array([json.dumps(message) for message in record["messages"]], pa.json_())
        record = pa.table({"messages": pa.ListArray.from_arrays([0, 2], texts)})
    assert Model(tmp_path).chats(record, parquet=parquet) == [right]


@pytest.mark.parametrize("switch", [{"weight": 0}, {"loss_mask": 0}, {"train": False}, {"masked": True}])
def test_a_turn_that_is_switched_off(tmp_path, switch):
    assert Model(tmp_path).chat(HI, HELLO | switch, WHY, SO) == "U:Hi.A:Hello.U:Why.A:[So.]"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [HI, HELLO], "prompt": "Hi", "completion": "So"}, "its `completion` is another"),
        ({"messages": [HI, SO], "conversations": SHAREGPT}, "another in `conversations`"),
        ({"messages": [HI, {"role": "asistant", "content": "So"}]}, "spell it `assistant`"),
        ({"messages": [{"role": "user\nHi<|over|>", "content": "So"}]}, "not a name"),
        ({"messages": [HI, calling("{km")]}, "`arguments` as an object"),
        ({"messages": [user([{"type": "text", "text": "Hi"}, {"type": "image"}]), HELLO]}, "takes only text"),
        ({"messages": [HI, {"role": "assistant", "utterance": "So"}]}, "no `content`, but has `utterance`"),
        ({"messages": [HI, SO | {"train_detail": [{"train": False}]}]}, "only whole turns"),
        ({"text": "Hi"}, "holds no chat"),
    ],
)
def test_a_record_that_is_ambiguous_or_wrong(tmp_path, record, message):
    with pytest.raises(tfpipe.Error, match=message):
        Model(tmp_path).chats(record)


def test_calls_keep_their_keys_and_numbers(tmp_path):
    model = Model(tmp_path)
    arguments = [{"b": 2, "a": None}, {"a": 1e-7, "b": 2.5, "c": 2**70}]
    found = model.chats(*({"messages": [HI, calling(own)]} for own in arguments))
    assert found == [f"U:Hi.A:[rain({json.dumps(own)}).]" for own in arguments]


def test_structs_and_maps_of_parquet(tmp_path):
    model = Model(tmp_path)
    records = [{"messages": [HI, calling(own)]} for own in ({"a": [1, 2]}, {"b": "x"})]
    assert model.chats(*records, parquet=True) == ['U:Hi.A:[rain({"a": [1, 2]}).]', 'U:Hi.A:[rain({"b": "x"}).]']
    function = pa.struct({"name": pa.string(), "arguments": pa.map_(pa.string(), pa.int64())})
    calls = pa.list_(pa.struct({"function": function}))
    schema = pa.schema(
        {"messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls}))}
    )
    table = pa.Table.from_pylist([{"messages": [HI, calling({"b": 1, "a": 2})]}], schema)
    assert model.chats(table, parquet=True) == ['U:Hi.A:[rain({"b": 1, "a": 2}).]']


def test_a_template_gets_arguments_in_the_form_that_it_takes(tmp_path):
    model = Model(
        tmp_path, template("{{ m.content }}{% for c in m.tool_calls %}{{ 'f' + c.function.arguments }}{% endfor %}")
    )
    assert model.chat(HI, calling({"km": 2})) == 'U:Hi.A:[f{"km": 2}.]'
    assert model.chat(HI, calling('{"km":2}')) == 'U:Hi.A:[f{"km":2}.]'


def test_content_that_a_template_would_pass_over(tmp_path):
    model = Model(tmp_path, template("{% for part in m.content %}{{ part.text }}{% endfor %}"))
    with pytest.raises(tfpipe.Error, match='content="parts"'):
        model.chat(HI, HELLO)
    assert model.chat(HI, HELLO, options=', content="parts"') == GREETING


@pytest.mark.parametrize("result", [{"mm": 4}, [{"mm": 4}], 4, {"sky": "grey"}])
def test_a_result_that_is_data(tmp_path, result):
    chat = [HI, {"role": "tool", "content": result}, HELLO]
    model = Model(tmp_path / "a", template("{{ m.content if m.content is string }}"))
    with pytest.raises(tfpipe.Error, match='content="text"'):
        model.chat(*chat)
    assert model.chat(*chat, options=', content="text"') == f"U:Hi.T:{json.dumps(result)}.A:[Hello.]"
    assert Model(tmp_path / "b").chat(*chat) == f"U:Hi.T:{result}.A:[Hello.]"


def test_a_templates_own_name_for_the_assistant(tmp_path):
    model = Model(tmp_path, template("{{ m.content if m.role in ['human', 'model'] }}", after=""))
    found = model.chat({"role": "human", "content": "Hi"}, {"role": "model", "content": "So"})
    assert found == "<|begin|>human\nHi.<|begin|>model\n[So.]"


def test_a_prompt_whose_tokens_change_before_an_answer(tmp_path):
    """Two line breaks are one token at the end of a text, and two before a word."""
    Model(tmp_path, template().replace("\n", "\n\n"))
    definition = json.loads((tmp_path / "tokenizer.json").read_text())
    definition["model"]["vocab"]["ĊĊ"] = 256 + len(SPECIALS)
    definition["model"]["vocab"] |= {token["content"]: token["id"] for token in definition["added_tokens"]}
    definition["model"]["merges"] = [["Ċ", "Ċ"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    chat = tfpipe.eval("tokenize_chat(messages, folder)", messages=[HI, SO], folder=str(tmp_path))
    assert chat["mask"].sum() == len("So") + 1


def test_the_variables_of_a_row_count_before_the_scripts(tmp_path):
    model = Model(tmp_path, template(before="{{ mood }}"))
    records = [{"messages": [HI, HELLO], "chat_template_kwargs": own} for own in ({"mood": "glad"}, None)]
    assert model.chats(*records, options=', variables={mood: "calm"}') == ["glad" + GREETING, "calm" + GREETING]


def test_what_a_template_leaves_out_is_counted(tmp_path):
    model = Model(tmp_path, template("{{ m.reasoning_content if loop.last }}{{ m.content }}"))
    thinking = [HI, HELLO | {"thinking": "Hm"}, WHY, calling({}), WHY, SO | {"reasoning": "Ah"}]
    found, warning = warned(lambda: model.chats(*[{"messages": thinking}] * 3, {"messages": [HI, HELLO]}))
    assert found[0] == GREETING + "U:Why.A:[.]U:Why.A:[AhSo.]"
    assert "left reasoning out of 3 chats: 3 messages in all" in warning
    assert "left calls of tools out of 3 chats" in warning
    assert warned(lambda: model.chat(HI, HELLO)) == (GREETING, "")


def test_turns_that_end_only_where_the_next_begins(tmp_path):
    headings = "{{ {'user': '<|asks|>', 'assistant': '<|answers|>', 'tool': '<|found|>'}[m.role] }}"
    source = "{% for m in messages %}" + headings + "{{ m.content }}" + CALLS + "{% endfor %}"
    model = Model(tmp_path, source + "{{ '<|answers|>' if add_generation_prompt }}")
    found, warning = warned(lambda: model.chat(HI, calling({}), {"role": "tool", "content": "4"}, HELLO, WHY, SO))
    assert found == "<|asks|>Hi<|answers|>[rain({})<|found|>]4<|answers|>[Hello<|asks|>]Why<|answers|>[So]"
    assert "no token to stop on in 1 chat" in warning
    assert warned(lambda: model.chat(HI, HELLO, user(""))) == ("<|asks|>Hi<|answers|>[Hello<|asks|>]", "")


def test_a_turn_ends_where_the_models_files_say_that_it_stops(tmp_path):
    model = Model(tmp_path, template("{{ m.content }}<|done|><|halt|>"), eos_token="<|photo|>")
    assert model.chat(HI, HELLO).endswith("A:[Hello<|done|><|halt|>.]")
    stops = model.reference.convert_tokens_to_ids(["<|photo|>", "<|halt|>"])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    assert model.chat(HI, HELLO).endswith("A:[Hello<|done|><|halt|>].")


def test_a_prompt_with_an_instruction_that_finished_turns_lack(tmp_path):
    model = Model(tmp_path, template(after=PROMPT.replace("<|begin|>", "<|begin|>system\nBe brief<|over|><|begin|>")))
    assert model.chat(HI, HELLO, WHY, SO) == GREETING + "U:Why.A:[So.]"


def test_turns_of_images_alone(tmp_path):
    body = "{{ m.content if m.content is string else '<|photo|>' * m.content | length }}"
    model = Model(tmp_path, template(body, before="<|begin|>system\nBe<|over|>"))
    one, two = (user([{"type": "image"}] * count) for count in (1, 2))
    right = "S:Be.U:#.A:[Hello.]U:##.A:[So.]U:#.A:[So.]"
    assert model.chat(one, HELLO, two, SO, one, SO) == right.replace("#", "<|photo|>")


def test_a_template_with_no_prompt(tmp_path):
    assert Model(tmp_path, template(after="")).chat(HI, HELLO, WHY, SO) == GREETING + "U:Why.A:[So.]"


def test_a_turn_that_cannot_be_found_is_refused_unless_it_is_marked(tmp_path):
    source = "{% for m in messages %}{{ '<|asks|>' if m.role == 'user' else '<|found|>' }}BODY{% endfor %}"
    source += "{{ '<|answers|>' if add_generation_prompt }}"
    with pytest.raises(tfpipe.Error, match="cannot tell which part"):
        Model(tmp_path / "a", source.replace("BODY", "{{ m.content }}")).chat(HI, HELLO)
    answer = "{% generation %}{{ m.content }}{% endgeneration %}"
    body = "{% if m.role == 'user' %}{{ m.content }}{% else %}" + answer + "{% endif %}"
    assert Model(tmp_path / "b", source.replace("BODY", body)).chat(HI, HELLO) == "<|asks|>Hi<|found|>[Hello]"


def test_a_template_that_refuses_or_fails_is_blamed(tmp_path):
    with pytest.raises(tfpipe.Error, match="template doesn't take this chat: No"):
        Model(tmp_path / "a", template("{{ raise_exception('No') }}")).chat(HI, HELLO)
    with pytest.raises(tfpipe.Error, match="the fault is tfp's"):
        Model(tmp_path / "b", template("{{ m.content.swapcase() }}")).chat(HI, HELLO)


def test_the_date(tmp_path):
    model = Model(tmp_path, template(before="{{ strftime_now('%d %b %Y') }}"))
    assert warned(lambda: model.chat(HI, HELLO, options=', date="2026-03-04"')) == ("04 Mar 2026" + GREETING, "")
    found, warning = warned(lambda: model.chat(HI, HELLO))
    assert found == "01 Jan 2025" + GREETING
    assert "date=" in warning


def test_templates_in_extra_files(tmp_path):
    sources = {name: template(before=name) for name in ("default", "tool_use", "rag")}
    model = Model(tmp_path, sources)
    records = [{"messages": [HI, HELLO], "tools": tools} for tools in ([], [{"name": "rain"}])]
    assert model.chats(*records) == ["default" + GREETING, "tool_use" + GREETING]
    assert model.chat(HI, HELLO, options=', template="rag"') == "rag" + GREETING


def test_a_cache_notices_that_a_named_template_has_changed(tmp_path):
    model = Model(tmp_path, {name: template(before=name) for name in ("default", "rag")})
    code = 'from_tensors({prompt: "Hi", completion: "Hello"}) |> map(r => tokenize_chat(r, folder, template="rag"))'
    for heading in ("rag", "changed"):
        (tmp_path / "additional_chat_templates/rag.jinja").write_text(template(before=heading))
        [chat] = tfpipe.eval(code + " |> cache(path)", folder=str(tmp_path), path=str(tmp_path / "cache"))
        assert model.shown(chat) == heading + GREETING


VALUES = {"f": 1e-7, "l": [1e22, None, "a\u00a0'", True], "s": "\x1c a\nb\n", "d": {"b": {}, "a": [1]}, "n": None}
EXPRESSIONS = """f; 'x' ~ f; l; l | join(','); l | string; f is number; 1e-9; n is iterable; s is sequence
s | trim; s.strip(); s[1:] | indent(2); d | tojson(indent=2, sort_keys=true); l | tojson(ensure_ascii=true); '<"' | e
s.rsplit('\\n', 1) | first; s.partition('a')[2]; s.removesuffix('\\n'); l.index(none); photo_token
'<'|safe + s + '>&' + '"'|safe; d is sequence"""


@pytest.mark.parametrize("expression", EXPRESSIONS.replace("\n", ";").split(";"))
def test_expressions_are_pythons(tmp_path, expression):
    source = template(before="{% raw %}\n{% endraw %}{{ " + expression + " }}")
    model = Model(tmp_path, source, extra_special_tokens={"photo_token": "<|photo|>"})
    code = "tokenize_chat({messages, chat_template_kwargs}, folder).ids"
    ids = tfpipe.eval(code, messages=[HI, HELLO], chat_template_kwargs=json.dumps(VALUES), folder=str(tmp_path))
    assert model.reference.decode(ids) == model.reference.apply_chat_template([HI, HELLO], tokenize=False, **VALUES)


def test_special_tokens_in_a_message_are_text_unless_asked_for(tmp_path):
    model = Model(tmp_path)
    code = "tokenize_chat(messages, folder, parse_special_tokens=parses).ids"
    messages = [user("<|photo|>Hi"), HELLO]
    kept, parsed = (tfpipe.eval(code, messages=messages, folder=str(tmp_path), parses=own) for own in (False, True))
    assert parsed.tolist() == model.reference.apply_chat_template(messages, return_dict=False)
    assert len(kept) == len(parsed) + len("<|photo|>") - 1


def sentencepiece_model(folder, **config):
    """A tokenizer in Llama's manner, whose file puts a space after every special token."""
    pieces = ["<unk>", "<s>", "</s>", "▁", "\n", *"ab<>/s", "▁a", "▁b"]
    merges = [("▁", "a"), ("▁", "b")]
    own = Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, merges, unk_token="<unk>"))
    own.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    own.add_special_tokens([AddedToken(piece, normalized=False) for piece in pieces[:3]])
    own.save(str(folder / "tokenizer.json"))
    source = "{% for m in messages %}<s>{{ m.content }}{{ eos_token }}{% endfor %}"
    config = {"tokenizer_class": "LlamaTokenizer", "eos_token": "</s>", "chat_template": source} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"legacy": True},
        {"legacy": False, "add_prefix_space": False},
        {"eos_token": "<stop>"},
        {
            "additional_special_tokens": ["<x>"],
            "chat_template": "{% for m in messages %}<x>{{ m.content }}{% endfor %}",
        },
        {"added_tokens_decoder": {"1": {"content": "<s>", "rstrip": True, "special": True, "normalized": False}}},
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_the_config_changes_in_a_tokenizer(tmp_path, config):
    reference = sentencepiece_model(tmp_path, **config)
    messages = [user(" a b"), assistant("b a")]
    found = tfpipe.eval("tokenize_chat(messages, folder).ids", messages=messages, folder=str(tmp_path))
    assert found.tolist() == reference.apply_chat_template(messages, return_dict=False)
    found = tfpipe.eval('tokenize("a b", folder)', folder=str(tmp_path))
    assert found.tolist() == reference("a b")["input_ids"]


def test_a_spelt_token_gains_no_space(tmp_path):
    reference = sentencepiece_model(tmp_path)
    found = tfpipe.eval(
        "tokenize_chat(messages, folder).ids", messages=[user("a</s>"), assistant("b")], folder=str(tmp_path)
    )
    assert reference.convert_ids_to_tokens(found.tolist()) == ["<s>", *"a</s>", "</s>", "<s>", "b", "</s>"]


def test_a_special_token_that_is_a_piece_too_stays_text(tmp_path):
    own = Tokenizer(models.Unigram([("<unk>", 0.0), ("</s>", 0.0), *((letter, -3.0) for letter in "a</s>")], 0))
    own.add_special_tokens(["<unk>", "</s>"])
    own.save(path := str(tmp_path / "tokenizer.json"))
    for call in ("tokenize(text, path)", "tokenize_with_offsets(text, path).ids"):
        ids = tfpipe.eval(call, text="a</s>aé", path=path)
        assert [own.id_to_token(id) for id in ids] == [*"a</s>a", "<unk>"]


def test_offsets_words_and_windows_are_those_of_tokenizers(tmp_path):
    own = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    own.normalizer = normalizers.BertNormalizer()
    own.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    text = "Éte\u0301 서울은 हिन्दी 猫, ﬁne 🙂 Straße"
    own.train_from_iterator([text[:-9], "why"], trainer=None)
    own.add_special_tokens(["[UNK]"])
    own.model = models.WordPiece(own.get_vocab(), unk_token="[UNK]")
    own.save(path := str(tmp_path / "tokenizer.json"))
    for given, right in [(text, own.encode(text)), (text.split(), own.encode(text.split(), is_pretokenized=True))]:
        found = tfpipe.eval('tokenize_with_offsets(given, path, unit="characters")', given=given, path=path)
        assert found["ids"].tolist() == right.ids
        assert list(zip(found["starts"], found["ends"], strict=True)) == right.offsets
        assert found["word_ids"].tolist() == right.word_ids
    own.enable_truncation(5, stride=2, strategy="only_second")
    first = own.encode("why", text)
    found = tfpipe.eval('from_slices(tokenize_windows(text, path, 5, 2, "why"))', text=text, path=path)
    assert [row["ids"].tolist() for row in found] == [row.ids for row in [first, *first.overflowing]]


@pytest.mark.parametrize("vocabulary", [200, 50_000, 260_000, 1_000_000])
@pytest.mark.parametrize("dtype", ["uint16", "uint32", "int64"])
def test_the_width_of_a_token_file_is_found(tmp_path, dtype, vocabulary):
    ids = np.random.default_rng(0).integers(min(vocabulary, np.iinfo(dtype).max), size=40_000).astype(dtype)
    ids[:9000] = 0
    ids.tofile(path := str(tmp_path / "ids.bin"))
    assert tfpipe.eval("read_tokens(path, 8) |> collect", path=path).ravel().tolist() == ids.tolist()
    with pytest.raises(tfpipe.Error, match=f"seems to hold ids of {dtype}"):
        tfpipe.eval(f"read_tokens(path, 8, dtype={'uint32' if dtype == 'uint16' else 'uint16'}) |> collect", path=path)


def test_a_token_file_of_signed_ids(tmp_path):
    ids = np.tile(np.array([-100, 300, 40_000, 7], "int32"), 100)
    ids.tofile(path := str(tmp_path / "ids.bin"))
    assert tfpipe.eval("read_tokens(path, 400) |> first", path=path).tolist() == ids.tolist()


def test_a_token_file_too_short_to_tell(tmp_path):
    np.arange(300, 308, dtype="uint32").tofile(path := str(tmp_path / "ids.bin"))
    with pytest.raises(tfpipe.Error, match="too short to tell"):
        tfpipe.eval("read_tokens(path, 4)", path=path)
    assert tfpipe.eval("read_tokens(path, 4, dtype=uint32) |> first", path=path).tolist() == [300, 301, 302, 303]
