// Keys, blurring and late parts of a page. It runs before the first paint, so no text flashes.
const root = document.documentElement;
root.classList.toggle("blurred", localStorage.getItem("blur") === "1");
let sending = false;

function showBlur() {
  document.querySelector("[data-blur]")?.setAttribute("aria-pressed", root.classList.contains("blurred"));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  const { target, key } = event;
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") target.blur();
    // Enter would press the form's first button, which confirms.
    if (key === "Enter" && target.dataset.submits) {
      event.preventDefault();
      if (target.value) document.getElementById(target.dataset.submits).click();
    }
    return;
  }
  if (key === "Enter" && target.matches("[type=checkbox]")) return event.preventDefault();
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});

addEventListener("click", (event) => {
  const control = (name) => event.target.closest(`[data-${name}]`);
  if (control("confirm") && !confirm(control("confirm").dataset.confirm)) event.preventDefault();
  if (control("blur")) {
    localStorage.setItem("blur", root.classList.toggle("blurred") ? "1" : "0");
    root.classList.remove("revealed");
    showBlur();
  }
  if (control("reveal")) root.classList.toggle("revealed");
  event.target.closest(".text")?.classList.add("shown");
  if (control("back") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

// A second key pressed before the next page arrives must not decide anything.
addEventListener("submit", (event) => {
  if (sending) return event.preventDefault();
  sending = true;
  root.classList.add("sending");
});

addEventListener("pageshow", () => {
  sending = false;
  root.classList.remove("sending");
});

addEventListener("DOMContentLoaded", async () => {
  showBlur();
  // Reloading the answer to an edit must not send the edit again.
  const instead = document.querySelector("[data-reloads-as]")?.dataset.reloadsAs;
  if (instead) history.replaceState(null, "", instead);
  if (document.querySelector("[data-reload]")) setInterval(() => sending || location.replace("/review"), 3000);
  for (const part of document.querySelectorAll("[data-load]")) {
    const response = await fetch(part.dataset.load);
    if (response.ok) part.innerHTML = await response.text(); // rendered and escaped by the server
    else part.textContent = "They could not be loaded.";
  }
});
