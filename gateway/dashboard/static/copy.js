// Copy buttons stay hidden without this file, and where the browser gives a page no clipboard.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    // As JSON, because HTML would turn a carriage return into a line feed.
    const written = navigator.clipboard.writeText(JSON.parse(button.dataset.copy));
    button.textContent = await written.then(() => "Copied", () => "Select the text to copy it");
    setTimeout(() => (button.textContent = label), 2500);
  });
}
