"""Tiny models with random weights, saved to folders as real ones are."""

import pytest
import torch

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "dog", "cat", "runs", "far", "away"]


@pytest.fixture(scope="session")
def save_bert(tmp_path_factory):
    from transformers import BertConfig, BertModel, BertTokenizer

    def save(seed=0, folder=None, **tokenizer_options):
        folder = folder or tmp_path_factory.mktemp("bert")
        torch.manual_seed(seed)
        sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 40}
        config = BertConfig(vocab_size=11, num_hidden_layers=1, num_attention_heads=2, **sizes)
        BertModel(config).save_pretrained(folder)
        vocabulary = {word: number for number, word in enumerate(WORDS)}
        BertTokenizer(vocab=vocabulary, **tokenizer_options).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def save_vae(tmp_path_factory):
    diffusers = pytest.importorskip("diffusers")
    statistics = {"latents_mean": [0.5, -1, 2, 0.1], "latents_std": [2, 0.5, 3, 1.5]}
    image = {
        "block_out_channels": (8, 8),
        "down_block_types": ("DownEncoderBlock2D",) * 2,
        "up_block_types": ("UpDecoderBlock2D",) * 2,
        "norm_num_groups": 2,
        "scaling_factor": 0.3,
    }
    four = {"block_out_channels": (8,) * 4, "latent_channels": 4}
    kinds = {
        "sd": ("AutoencoderKL", image),
        "sdxl": ("AutoencoderKL", image | statistics),
        "flux": ("AutoencoderKL", image | {"shift_factor": 0.4}),
        "tiny": (
            "AutoencoderTiny",
            {"num_encoder_blocks": (1,) * 4, "num_decoder_blocks": (1,) * 4},
        ),
        "wan": ("AutoencoderKLWan", {"base_dim": 3, "z_dim": 4, "num_res_blocks": 1} | statistics),
        "cogvideox": (
            "AutoencoderKLCogVideoX",
            four | {"layers_per_block": 1, "norm_num_groups": 2},
        ),
        "ltx": (
            "AutoencoderKLLTXVideo",
            four
            | {"decoder_block_out_channels": (8,) * 4, "patch_size": 1}
            | {"layers_per_block": (1,) * 5, "decoder_layers_per_block": (1,) * 5},
        ),
    }

    def save(kind):
        """The model, and its folder."""
        torch.manual_seed(0)
        name, options = kinds[kind]
        vae = getattr(diffusers, name)(**options).eval()
        if kind == "ltx":
            vae.latents_mean.normal_(), vae.latents_std.uniform_(0.5, 2)
        vae.save_pretrained(folder := tmp_path_factory.mktemp(kind))
        return vae, folder

    return save


@pytest.fixture
def device():
    from clipkiln.models.device import Device

    yield (made := Device("cpu"))
    made.close()


@pytest.fixture(scope="session")
def hub_model():
    from clipkiln.errors import ClipkilnError
    from clipkiln.models.checkpoints import find

    def require(name):
        import urllib.request

        from huggingface_hub import constants, try_to_load_from_cache

        try:
            if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
                if constants.HF_HUB_OFFLINE:
                    raise OSError("HF_HUB_OFFLINE is set")
                url = f"{constants.ENDPOINT}/{name}/resolve/main/config.json"
                urllib.request.urlopen(url, timeout=10).close()
            find("model", name)
        except (OSError, ClipkilnError) as error:
            pytest.skip(f"the model hub cannot give {name}: {error}")
        return name

    return require
