// The list of entries: offers only the actions that would do something to a ticked row.
'use strict';
addEventListener('DOMContentLoaded', () => {
    const form = document.getElementById('changelist-form');
    if (!form) return;

    function offerWhatFits() {
        const menu = form.querySelector('select[name=action]');
        // A project's own actions are always offered.
        const ours = form.querySelector('[data-row-actions]')?.dataset.rowActions.split(' ') ?? [];
        const rows = [...form.querySelectorAll('tr:has(.action-select:checked) [data-actions]')];
        const fitting = new Set(rows.flatMap((row) => row.dataset.actions.split(' ')));
        const takesOtherPages = form.elements.select_across?.value === '1' || form.querySelector('#jq-across :checked');
        for (const option of menu?.options ?? []) {
            option.disabled = rows.length > 0 && !takesOtherPages && ours.includes(option.value) && !fitting.has(option.value);
        }
        const go = form.querySelector('button[name=index]');
        if (go) go.disabled = Boolean(menu.selectedOptions[0]?.disabled);
    }

    // Later than the handlers that tick the rows.
    for (const name of ['change', 'click']) form.addEventListener(name, () => setTimeout(offerWhatFits));
    new MutationObserver(offerWhatFits).observe(form, {subtree: true, childList: true, attributeFilter: ['data-actions']});
});
