"""Tests run a real llama-server on loopback, with a GPT-2 model that is converted on the spot."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

PROGRAM = shutil.which("llama-server")
FLOAT32 = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
# Any one of these would spoil a request that left it to the server.
OWN_DEFAULTS = [
    *("--top-k", 1, "--top-p", 0.1, "--min-p", 0.9, "--typical", 0.1, "--temp", 0.1),
    *("--repeat-penalty", 3, "--presence-penalty", 2, "--xtc-probability", 1, "--top-nsigma", 0.1),
    *("--mirostat", 2, "--dynatemp-range", 0.5, "--logit-bias", "70+50", "--ignore-eos"),
]


def convert(model, file):
    """Write a Hugging Face model of the GPT-2 or Llama architecture as GGUF, in float32."""
    module = AutoModelForCausalLM.from_pretrained(model)
    tokenizer = AutoTokenizer.from_pretrained(model)
    config = module.config
    writer = gguf.GGUFWriter(file, config.model_type)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if is_gpt2 := config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.n_embd)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_dimension_count(config.head_dim)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    ids, special = range(len(tokenizer)), set(tokenizer.all_special_ids)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(ids))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in ids]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)

    architecture = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, tensor in module.state_dict().items():
        # GPT-2's blocks keep their matrices as [in, out].
        weights = tensor.T if ".h." in name and tensor.ndim == 2 else tensor
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF rotates neighbouring rows of a head, and transformers its two halves.
            halves = weights.unflatten(0, (-1, 2, config.head_dim // 2))
            weights = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(
            names.get_name(name, (".weight", ".bias")), weights.float().contiguous().numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@contextmanager
def serving(file, *flags):
    """Run a server for as long as the block lasts, and yield its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    root, log = f"http://127.0.0.1:{port}", Path(file).with_suffix(f".{port}.log")
    command = [PROGRAM, "--model", file, "--host", "127.0.0.1", "--port", port, "--threads", 1]
    command += ["--offline", "--no-ui", "--cache-ram", 0, "--log-file", log, *flags]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not _is_up(root):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield f"{root}/v1"
        finally:
            server.kill()


def _is_up(root):
    with suppress(OSError), urllib.request.urlopen(f"{root}/health", timeout=5):
        return True
    return False
