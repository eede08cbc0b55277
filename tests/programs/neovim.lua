-- Does what a user does in an open script: runs it, reads the figures, and applies the first fix.

local function await(what, read)
  local found
  assert(vim.wait(120000, function()
    found = read()
    return found
  end, 20), "no " .. what)
  return found
end

local function hints()
  local labels = {}
  for _, found in ipairs(vim.lsp.inlay_hint.get({ bufnr = 0 })) do
    labels[tostring(found.inlay_hint.position.line + 1)] = found.inlay_hint.label
  end
  return labels
end

local function use()
  local seen = {}
  await("server", function() return vim.lsp.get_clients({ bufnr = 0 })[1] end)
  local run = vim.system({ "vramlens", "run", "--python", vim.env.PYTHON, vim.fn.expand("%") }, { stdin = true })
  local warning = await("warning", function()
    return vim.iter(vim.diagnostic.get(0)):find(function(found) return found.message:find("MiB") end)
  end)
  seen.warning = { line = warning.lnum + 1, source = warning.source, message = warning.message }
  await("hint", function() return (hints()[tostring(warning.lnum + 1)] or ""):find("keeps") end)
  seen.hints = hints()

  vim.api.nvim_win_set_cursor(0, { warning.lnum + 1, warning.col })
  vim.lsp.buf.hover()
  local window = await("hover", function() return vim.b.lsp_floating_preview end)
  seen.hover = table.concat(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, false), "\n")

  vim.ui.select = function(actions, _, choose) choose(actions[1]) end
  vim.lsp.buf.code_action()
  await("edit", function() return vim.bo.modified end)
  await("end of the warning", function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd.write()
  run:write(nil)
  seen.status = run:wait().code
  return seen
end

local _, outcome = pcall(use)
io.stdout:write(vim.json.encode(outcome))
vim.cmd("qall!")
