"""The tokenizer class that transformers 5.27 takes for each `model_type` of a config.json."""

GENERIC = "Generic"

_TYPES_OF_CLASS = {
    GENERIC: (
        "EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 "
        "ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image "
        "glmasr got_ocr2 gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid "
        "granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder "
        "jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr "
        "minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 "
        "mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron "
        "nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl "
        "pegasus_x persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm "
        "step3_vl umt5 vipllava voxtral voxtral_realtime xlm-roberta-xl"
    ),
    "Roberta": (
        "bart bridgetower clap data2vec-text florence2 ibert led lilt longformer mega mra mvp "
        "roberta roberta-prelayernorm"
    ),
    "CLIP": (
        "aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip"
    ),
    "CodeLlama": "code_llama",
    "Cohere": "aya_vision cohere cohere2",
    "Deberta": "deberta",
    "Gemma": (
        "diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma "
        "shieldgemma2 t5gemma zaya"
    ),
    "GPT2": (
        "blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip "
        "instructblipvideo jais2 opt phi starcoder2"
    ),
    "GPTNeoX": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "Llama": "idefics idefics2",
    "Qwen2": (
        "audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl "
        "lighton_ocr llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 "
        "qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe "
        "qwen3_next qwen3_omni_moe qwen3_vl qwen3_vl_moe vibevoice"
    ),
    "Qwen3_5": (
        "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe "
        "qwen4_moe_text qwen4_text"
    ),
    "Siglip2": "siglip2",
    "Whisper": "whisper",
}
CLASS_OF_TYPE = {type: name for name, types in _TYPES_OF_CLASS.items() for type in types.split()}

# For these, as for the generic ones, the type wins over a class that the config names.
OVERRULING_TYPES = (
    *("hyperclovax_vision_v2", "qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text"),
    *("qwen4_exp", "siglip2"),
)

# The classes of these give a SentencePiece model other ids, or other tokens around a text.
_RENUMBERING = (
    "albert barthez bartpho bert-japanese big_bird camembert cpm deberta-v2 fnet gpt-sw3 gte "
    "jina_embeddings_v3 lasr_ctc lasr_encoder layoutxlm m2m_100 marian mbart mbart50 metaclip_2 "
    "mluke mt5 musicgen musicgen_melody nllb nllb-moe pegasus plbart rembert seamless_m4t "
    "seamless_m4t_v2 siglip speech_to_text speecht5 switch_transformers t5 tipsv2 trocr udop "
    "videoprism xlm-roberta xlnet xmod yoso"
)
RENUMBERING_TYPES = _RENUMBERING.split()
