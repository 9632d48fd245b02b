// The entry's card: picks the object, and previews the schedule while it is typed.
'use strict';
addEventListener('DOMContentLoaded', () => {
    const form = document.getElementById('jobqueueentry_form');
    const preview = document.getElementById('jq-preview');
    if (!form || !preview) return;
    const {object_type: type, object_id: object} = form.elements;
    const {typed: touched, keep, restore} = form.jobqueue;
    const isNew = !document.getElementById('jq-status');
    const loaded = new FormData(form);

    // Only the answer to the newest question counts. Without an answer, `show` gets null.
    function latestOnly(ask, show) {
        let newest = 0;
        return async (...more) => {
            const mine = ++newest;
            const html = await ask(AbortSignal.timeout(15000))
                .then((response) => (response.ok && !response.redirected ? response.text() : null))
                .catch(() => null);
            if (mine === newest) show(html === null ? null : new DOMParser().parseFromString(html, 'text/html'), ...more);
        };
    }

    // Once it follows the form and not the stored entry, it is refreshed from here: time passes, and runs happen.
    let nextPreview;
    function previewIn(milliseconds) {
        clearTimeout(nextPreview);
        if (preview.dataset.url) nextPreview = setTimeout(() => (document.hidden ? previewIn(1000) : showPreview()), milliseconds);
    }

    const showPreview = latestOnly(
        (signal) => fetch(preview.dataset.url, {method: 'POST', body: new FormData(form), signal}),
        (page) => {
            document.getElementById('jq-preview-stale').hidden = Boolean(page);
            // A screen reader would read out an unchanged preview again.
            if (page && page.body.innerHTML !== preview.innerHTML) preview.replaceChildren(...page.body.childNodes);
            previewIn(10000);
        },
    );

    // In one column, the side panel would come below the whole form.
    const narrow = matchMedia('(max-width: 1100px)');
    const gist = Object.assign(document.createElement('p'), {id: 'jq-gist', ariaHidden: 'true'});
    function showGist() {
        const text = (selector) => preview.querySelector(selector)?.firstChild?.textContent;
        const next = text('.jq-runs li') && `${text('h3')}: ${text('.jq-runs li')}\u00a0…`;
        gist.textContent = [text('.jq-problem, .jq-words'), text('.jq-notice') ?? next].filter(Boolean).join('\n');
    }
    new MutationObserver(showGist).observe(preview, {subtree: true, childList: true, characterData: true});
    showGist();

    function placePreview() {
        const panel = document.getElementById('jq-schedule');
        const recurrence = form.querySelector('.field-recurring')?.closest('fieldset');
        if (narrow.matches && recurrence) {
            recurrence.append(gist);
            recurrence.after(panel);
        } else {
            gist.remove();
            document.querySelector('.jq-facts').prepend(panel);
        }
    }
    narrow.addEventListener('change', placePreview);
    placePreview();

    function takeDefault(control, fresh) {
        if (control.type === 'checkbox') {
            control.checked = fresh.checked;
        } else if (control.matches('.admin-autocomplete')) {
            control.replaceChildren(...fresh.children);
            django.jQuery(control).trigger('change.select2');
        } else {
            control.value = fresh.value;
        }
    }

    // The same page for the other object has its options and, for a new entry, its defaults.
    const showObject = latestOnly(
        (signal) => {
            const url = new URL(location.href);
            url.searchParams.set('object_type', type.value);
            url.searchParams.set('object_id', object.value);
            return fetch(url, {headers: {'X-Jobqueue-Refresh': '1'}, signal});
        },
        (page, then) => {
            // Save then applies the defaults, and asks for the options.
            if (!page) return showPreview();
            const fresh = page.getElementById(form.id);
            if (isNew) {
                for (const control of form.querySelectorAll('.jq-group [name]:not(#jq-options *), [name=_shown]')) {
                    const other = fresh.elements[control.name];
                    if (other && !touched.has(control.name) && control !== type && control !== object) {
                        takeDefault(control, other);
                    }
                }
            }
            document.getElementById('jq-options').replaceWith(page.getElementById('jq-options'));
            then?.();
            keep();
            showPreview();
        },
    );

    function showWhatApplies() {
        form.querySelector('.field-email_to')?.parentElement.toggleAttribute(
            'hidden', type.value !== 'report' && !form.elements.email_to.value && !form.querySelector('.field-email_to.errors'),
        );
        const caption = object.selectedOptions[0]?.dataset.caption ?? '';
        form.querySelector('.field-object_caption .readonly').textContent = caption || '-';
        form.elements.description.placeholder = caption;
    }

    if (type && object) {
        if (restore) {
            // Two types may have an object of this ID, and the page came with the options of another object.
            const same = [...object.options].find(({value, dataset}) => value === object.value && dataset.type === type.value);
            if (same) same.selected = true;
            if (touched.has(object.name) || touched.has(type.name)) showObject(restore);
        }
        showWhatApplies();
        if (touched.size || isNew) previewIn(touched.size || object.value ? 0 : 10000);
        const picked = () => {
            type.value = object.selectedOptions[0].dataset.type ?? type.value;
            showWhatApplies();
            showObject();
        };
        object.addEventListener('change', picked);
        // On a slow connection people pick one before the page has loaded.
        if (!restore && touched.has(object.name) && !form.querySelector('.errornote')) picked();
        type.addEventListener('change', () => {
            if (object.selectedOptions[0]?.dataset.type !== type.value) object.selectedIndex = 0;
            showWhatApplies();
            showObject();
        });
    }

    function edited(event) {
        if (!event.target.name) return;
        touched.add(event.target.name);
        previewIn(250);
    }
    form.addEventListener('input', edited);
    // Select2 and the admin's pop-ups announce a change through jQuery only; the latter once on loading, too.
    window.django?.jQuery?.(form).on('change', 'select', (event) => {
        if (event.target.value !== loaded.get(event.target.name) || event.target.multiple) {
            edited(event);
            keep();
        }
    });
    window.django?.jQuery?.(() => form.querySelectorAll('.select2-search__field, .select2-selection').forEach(labelSearch));

    function labelSearch(control) {
        const label = control.closest('.jq-field').querySelector('label');
        control.setAttribute('aria-labelledby', label.id);
        control.querySelector('[role=textbox]')?.setAttribute('aria-labelledby', label.id);
    }

    addEventListener('submit', (event) => {
        const unsaved = event.target.closest('.jq-buttons') && touched.size;
        const questions = [unsaved && document.querySelector('[data-unsaved]').dataset.unsaved, event.submitter?.dataset.confirm];
        if (!questions.filter(Boolean).every((question) => confirm(question))) event.preventDefault();
    });
});
