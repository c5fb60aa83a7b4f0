//! `zarrplan-bindgen OUT_DIR MODULE.wasm...` writes each module and its bindings, as ES modules.
//!
//! The generator must be the very version that the modules were compiled with. As a library it comes from the same
//! `Cargo.lock`, and there is no tool to install.

use anyhow::Context;
use wasm_bindgen_cli_support::Bindgen;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let out = arguments.next().context("usage: zarrplan-bindgen OUT_DIR MODULE.wasm...")?;
    for module in arguments {
        Bindgen::new()
            .input_path(&module)
            .web(true)?
            .typescript(false)
            .omit_default_module_path(false)
            .remove_name_section(true)
            .remove_producers_section(true)
            .generate(&out)
            .with_context(|| format!("cannot make bindings for {}", module.display()))?;
    }
    Ok(())
}
