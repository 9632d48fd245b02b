"""Reading a run's file with libraries other than those that wrote it."""

import csv
import io

import openpyxl
import pypdf


def content(log):
    assert log.status == "success", log.call_stack
    with log.report.file.open("rb") as file:
        return file.read()


def csv_rows(log):
    return list(csv.reader(io.StringIO(content(log).decode("utf-8-sig"), newline="")))


def workbook(log):
    return openpyxl.load_workbook(io.BytesIO(content(log)))


def pdf_pages(log):
    return pypdf.PdfReader(io.BytesIO(content(log))).pages
