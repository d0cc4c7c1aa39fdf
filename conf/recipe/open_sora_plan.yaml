# @package _global_
# Open-Sora-Plan v1.0: joint image and video training.
defaults:
  - override /clipkiln_sampling: spread
  - override /clipkiln_transform: center_crop_resize

recipe: open_sora_plan
ae: CausalVAEModel_4x8x8
ae_stride: ${clipkiln.ae_stride:${ae},spatial}
ae_stride_t: ${clipkiln.ae_stride:${ae},temporal}
patch_size: 2
patch_size_t: 1
multi_scale: false
use_image_num: 0

captions: first
decoder: decord
sampling: {num_frames: 17, stride: 1}
sample_on_read: true
transform: {size: 512, mode: open_sora}
text: {clean: t5_clean, default_tokenizer: DeepFloyd/t5-v1_1-xxl, max_length: 300}
split: {stills: stills}
read:
  layout: open_sora_plan
  ae: ${ae}
  options:
    size: ${transform.size}
    ae_stride: ${ae_stride}
    ae_stride_t: ${ae_stride_t}
    patch_size: ${patch_size}
    patch_size_t: ${patch_size_t}
    use_image_num: ${use_image_num}
    stills_split: ${split.stills}

when:
  multi_scale:
    "false": {}
    "true":
      transform:
        name: long_side
        skip_low_resolution: true
        stride: ${clipkiln.product:${ae_stride},${patch_size}}
  frames:
    # The published resize gives floats, so only a resize on reading can match it exactly.
    png|npy: {transform_on_read: true}
    else: {}
