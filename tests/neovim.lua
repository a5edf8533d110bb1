-- Edits the open script with `tfp lsp` attached, and prints what came back as JSON. test_neovim.py judges it.

local config = { cmd = { vim.env.TFP, "lsp" }, root_dir = vim.fn.getcwd() }
local client = (vim.lsp.start or vim.lsp.start_client)(config)
vim.lsp.buf_attach_client(0, client)
vim.wait(30000, function()
  return (vim.lsp.get_client_by_id(client) or {}).initialized
end)

local function ask(method, params)
  params.textDocument = { uri = vim.uri_from_bufnr(0) }
  return vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, 30000)[client].result
end

local function at(line, character)
  return { line = line, character = character }
end

local function retype(line, diagnostics)
  vim.api.nvim_buf_set_lines(0, 2, 3, true, { line })
  return vim.wait(30000, function()
    return #vim.diagnostic.get(0) == diagnostics
  end)
end

local seen = {
  hover = ask("hover", { position = at(3, 8) }),
  hints = ask("inlayHint", { range = { start = at(0, 0), ["end"] = at(9, 0) } }),
  definition = ask("definition", { position = at(3, 14) }),
  completion = ask("completion", { position = at(2, 16) }),
}
vim.lsp.util.apply_text_edits(ask("formatting", { options = {} }), vim.api.nvim_get_current_buf(), "utf-16")
seen.formatted = vim.fn.getline(4)
retype("  |> map(r => r.wieght)", 1)
seen.diagnostic = vim.diagnostic.get(0)[1]
seen.is_mended = retype("  |> map(r => r.weight)", 0)
io.stdout:write(vim.json.encode(seen))
